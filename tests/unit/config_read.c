#include <errno.h>
#include <netinet/in.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/memory.h"
#include "config/config.h"

#define HEAD "interfaces: eth0\nservices:\n"
#define SERVICE(mode, lines) \
    HEAD "  web:\n    mode: " mode "\n    listen: 192.0.2.10:80\n    " lines "\n"
#define DIES "dies: {0: {targets: 10.2.0.10}}"
/* The text is on line 6. */
#define NAT(line) SERVICE("nat", line "\n    " DIES)
#define DIE(mode, keys) SERVICE(mode, "dies: {0: {" keys "}}")
#define NAMED(name) HEAD "  " name ": {listen: 192.0.2.10:80, mode: local, dies: auto}\n"
#define LISTEN(mode, listen) HEAD "  web: {mode: " mode ", listen: " listen ", " DIES "}\n"

static struct config *parse(const char *text)
{
    struct config *config;
    struct error error;

    if (config_parse("f", text, strlen(text), &config, &error))
        fail_msg("%s", error.text);
    return config;
}

static void smallest_file_gets_the_defaults(void **state)
{
    struct config *config = parse(NAMED("web"));
    const struct config_service *web = config->services;

    (void)state;
    assert_string_equal(config->interfaces[0], "eth0");
    assert_int_equal(config->xdp_mode, XDP_MODE_AUTO);
    assert_int_equal(config->max_flows, 1000000);
    assert_int_equal(config->metrics.port, 0);
    assert_null(config->control_group);
    assert_true(web->auto_dies);
    assert_int_equal(web->protocol, IPPROTO_TCP);
    assert_int_equal(web->policy, POLICY_PENDING);
    assert_int_equal(web->pending_timeout_ms, 2000);
    assert_int_equal(web->idle_timeout_ms, 3 * 3600 * 1000);
    assert_int_equal(web->slow_start_ms, 5000);
    assert_int_equal(web->check.type, CHECK_TCP);
    assert_int_equal(web->check.interval_ms, 500);
    assert_int_equal(web->check.timeout_ms, 1000);
    assert_int_equal(web->check.fall, 3);
    assert_int_equal(web->check.rise, 2);
    assert_int_equal(web->check.status_min, 200);
    assert_int_equal(web->check.status_max, 399);
    assert_string_equal(web->check.path, "/");
    config_free(config);
}

static void one_address_may_be_a_target_on_several_ports(void **state)
{
    struct config *config = parse(DIE("nat", "targets: [10.2.0.1, 10.2.0.1:81, 10.2.0.1:82]"));

    (void)state;
    assert_int_equal(config->services->dies->target_count, 3);
    config_free(config);
}

static void top_level_keys_match_in_any_case(void **state)
{
    struct config *config = parse("\xef\xbb\xbfInterfaces: [eth0, Eth1]\r\nXDP-Mode: GENERIC\r\n"
                                  "max-flows: 64\r\nmetrics: '[::]:9477'\r\ndie-unit: Package\r\n"
                                  "control-group: ops\r\nservices: {}\r\n");

    (void)state;
    assert_string_equal(config->interfaces[1], "Eth1");
    assert_int_equal(config->xdp_mode, XDP_MODE_GENERIC);
    assert_int_equal(config->max_flows, 64);
    assert_string_equal(endpoint_text(&config->metrics).text, "[::]:9477");
    assert_int_equal(config->die_unit, DIE_UNIT_PACKAGE);
    assert_string_equal(config->control_group, "ops");
    assert_int_equal(config->service_count, 0);
    config_free(config);
}

static void service_keys_are_read_in_any_order(void **state)
{
    struct config *config = parse(
        HEAD "  'a \"b\" \xc3\xa9':\n"
             "    dies:\n"
             "      3:\n"
             "      big: {cpus: [0-1, 8], weight: 0, agent: 127.0.0.1:7777}\n"
             "      far: {targets: [127.0.0.1:81, '::1']}\n"
             "    check: {path: /up?x=1, host: a.example, status: 200-204, port: 81, type: HTTPS}\n"
             "    allow: 10.1.2.3/12\n    deny: [10.1.0.0/16, '::/0']\n    tunnel-from: 10.9.0.1\n"
             "    policy: round-robin\n    steer: off\n    slow-start: 0\n"
             "    pending-timeout: 1.5s\n    idle-timeout: 10min\n"
             "    listen: [0.0.0.0:80, '[::]:80']\n    mode: local\n");
    const struct config_service *web = config->services;

    (void)state;
    assert_string_equal(web->name, "a \"b\" \xc3\xa9");
    assert_int_equal(web->listen_count, 2);
    assert_string_equal(address_text(&web->allow.items[0].address).text, "10.0.0.0");
    assert_int_equal(web->deny.count, 2);
    assert_int_equal(web->tunnel_from.items[0].length, 32);
    assert_int_equal(web->policy, POLICY_ROUND_ROBIN);
    assert_int_equal(web->steer, STEER_OFF);
    assert_int_equal(web->slow_start_ms, 0);
    assert_int_equal(web->pending_timeout_ms, 1500);
    assert_int_equal(web->idle_timeout_ms, 600000);
    assert_int_equal(web->check.type, CHECK_HTTPS);
    assert_int_equal(web->check.status_max, 204);
    assert_int_equal(web->check.port, 81);
    assert_string_equal(web->check.path, "/up?x=1");
    assert_string_equal(web->check.host, "a.example");
    assert_int_equal(web->dies[0].index, 3);
    assert_int_equal(web->dies[0].weight, WEIGHT_AUTO);
    assert_int_equal(web->dies[1].index, -1);
    assert_int_equal(web->dies[1].weight, 0);
    assert_int_equal(web->dies[1].agent.port, 7777);
    assert_string_equal(cpus_text(web->dies[1].cpus).text, "0-1,8");
    assert_int_equal(web->dies[2].targets[0].port, 81);
    assert_int_equal(web->dies[2].targets[1].port, 0);
    config_free(config);
}

static void aliases_and_merges_share_settings(void **state)
{
    struct config *config = parse(
        HEAD "  a: &a {mode: nat, listen: 192.0.2.10:53, dies: &d {0: {targets: 10.2.0.10}}}\n"
             "  b: {<<: *a, protocol: udp}\n"
             "  c: {mode: tunnel, listen: '[2001:db8::1]:53', dies: *d, check: none}\n"
             "  d: {<<: *a, listen: 192.0.2.11:53, dies: {<<: *d, 0: {targets: 10.2.0.11}}}\n");
    const struct config_service *services = config->services;

    (void)state;
    assert_int_equal(services[1].protocol, IPPROTO_UDP);
    assert_int_equal(services[1].idle_timeout_ms, 30000);
    assert_int_equal(services[1].check.type, CHECK_UDP);
    assert_int_equal(services[2].check.type, CHECK_NONE);
    assert_string_equal(endpoint_text(services[2].dies[0].targets).text, "10.2.0.10");
    assert_int_equal(services[3].die_count, 1);
    assert_string_equal(endpoint_text(services[3].dies[0].targets).text, "10.2.0.11");
    config_free(config);
}

static const struct {
    const char *text, *error;
} refusals[] = {
    {"", "f:1: the file is empty"},
    {"# nothing\n---\n", "f:1: the file is empty"},
    {"[a]", "f:1: the file can't be a list"},
    {"interfaces: eth0\n", "f:1: the file lacks the key 'services'"},
    {HEAD, "f:2: bad services (no value)"},
    {HEAD "  web: {mode: nat,", "f:4: not valid YAML"},
    {HEAD "\tweb:\n", "f:3: not valid YAML: found character that cannot start any token, while "
                      "scanning for the next token from line 3; indent with spaces"},
    {HEAD "  w\xe9"
          "b:\n",
     "f:3: invalid trailing UTF-8 octet; accepted: text in UTF-8"},
    {NAMED("web") "---\na: b\n", "f:4: a second YAML document"},
    {"a: &x [*x]", "f:1: the alias 'x' needs a complete &anchor"},
    {"a: !include b", "f:1: YAML tags are not accepted"},
    {"[a]: b", "f:1: a key must be plain text"},
    {"<<: a", "f:1: '<<' accepts only aliases of maps"},
    {"interface: eth0", "f:1: unknown key 'interface' in the file (did you mean 'interfaces'?)"},
    {"interfaces: eth0, eth1", "f:1: bad interfaces 'eth0, eth1'"},
    {"interfaces: [eth0, eth0]", "f:1: bad interfaces 'eth0'; accepted: each interface once"},
    {"interfaces: a234567890123456", "f:1: bad interfaces"},
    {"interfaces: a\nmax-flows: 1e6", "f:2: bad max-flows '1e6'; accepted: a whole number from 16"},
    {"interfaces: a\nmax-flows: 18446744073709551716", "f:2: bad max-flows"},
    {"interfaces: a\nmetrics: 9477", "f:2: bad metrics '9477'"},
    {NAMED("'*'"), "f:3: the service name '*' means 'all'"},
    {NAMED("''"), "f:3: the service name '' is empty"},
    {NAMED("\"a\\nb\""), "f:3: the service name 'a\\x0ab' has a control character"},
    {NAMED("\"a\\u009b\""), "f:3: the service name 'a\\x9b' has a control character"},
    {NAMED("\"a\\0b\""), "f:3: the control character NUL"},
    {NAMED("a234567890123456789012345678901234567890123456789012345678901234"), "is too long"},
    {NAMED("web") "  web: {}\n", "f:4: repeated service 'web', first on line 3"},
    {HEAD "  web:\n    listen: 192.0.2.10:80\n", "f:3: a service lacks the key 'mode'"},
    {SERVICE("nat", ""), "f:3: a service lacks the key 'dies'"},
    {SERVICE("nta", DIES),
     "f:4: bad mode 'nta' (did you mean 'nat'?); accepted: local, nat, direct"},
    {NAT("MODE: nat"), "f:6: repeated key 'MODE', first on line 4"},
    {NAT("idle_timeout: 1s"), "(did you mean 'idle-timeout'?)"},
    {NAT("idle-timeout: 30"), "f:6: bad idle-timeout '30'; accepted: 1s to 7d, with a unit"},
    {NAT("pending-timeout: 99ms"), "f:6: bad pending-timeout '99ms'; accepted: 100ms to 10min"},
    {NAT("slow-start: -1s"), "f:6: bad slow-start"},
    {NAT("slow-start: 1e3s"), "f:6: bad slow-start"},
    {NAT("steer: on"), "f:6: steer is accepted only with mode: local"},
    {NAT("tunnel-from: 10.0.0.1"), "f:6: tunnel-from is accepted only with mode: local"},
    {NAT("allow: []"), "f:6: bad allow (an empty list)"},
    {NAT("deny: 10.0.0.0/33"), "f:6: bad deny '10.0.0.0/33'"},
    {NAT("check: {path: /}"), "f:6: path is accepted only with type: http or https"},
    {NAT("check: {send: x}"), "f:6: send is accepted only with type: udp"},
    {NAT("check: {type: http, path: \"/\\r\\nX: y\"}"), "f:6: bad path '/\\x0d\\x0aX: y'"},
    {NAT("check: {type: http, path: '@evil/'}"), "f:6: bad path"},
    {NAT("check: {type: http, host: \"a\\nX:y\"}"), "f:6: bad host"},
    {NAT("check: {type: http, status: 299-200}"), "f:6: bad status"},
    {NAT("check: {port: 65536}"), "f:6: bad port"},
    {NAT("check: {fall: 0}"), "f:6: bad fall"},
    {LISTEN("nat", "192.0.2.10"), "f:3: bad listen '192.0.2.10'"},
    {LISTEN("nat", "0.0.0.0:80"), "a wildcard only with mode: local"},
    {LISTEN("nat", "224.0.0.1:80"), "not multicast"},
    {LISTEN("nat", "[2001:db8::1]:80"), "an IPv6 address needs quotes"},
    {LISTEN("nat", "'[2001:db8::1]:80'"), "f:3: die '0' has no IPv6 target"},
    {LISTEN("direct", "'[2001:db8::1]:80'"), "f:3: die '0' has no IPv6 target"},
    {LISTEN("local", "[0.0.0.0:80, 0.0.0.0:80]"), "repeated listen address 0.0.0.0:80"},
    {NAMED("a") "  b: {mode: nat, listen: 192.0.2.10:80}", "f:4: repeated listen address"},
    {NAT("") "  b: {mode: local, listen: 10.2.0.10:80, dies: auto}",
     "f:7: the target 10.2.0.10:80 is also a listen address, on line 8"},
    {SERVICE("nat", "dies: auto"), "f:6: bad dies 'auto'"},
    {SERVICE("local", "dies: {a: {}}"), "f:6: die 'a' can't be found"},
    {SERVICE("local", "dies: {0: {}, 0: {}}"), "f:6: repeated die '0'"},
    {DIE("tunnel", ""), "f:6: die '0' has no targets"},
    {DIE("nat", "targets: web1"), "f:6: bad targets 'web1'"},
    {DIE("nat", "targets: 127.0.0.1"), "a loopback address only with mode: local"},
    {DIE("nat", "targets: [10.2.0.1, 10.2.0.1]"), "each target once"},
    {DIE("nat", "targets: [10.2.0.1, 10.2.0.1:80]"), "this one repeats 10.2.0.1"},
    {DIE("direct", "targets: [10.2.0.1:80, 10.2.0.1]"), "this one repeats 10.2.0.1:80"},
    {SERVICE("local", "dies: {1: {}, 01: {}}"), "f:6: die '01' has the same number as die '1'"},
    {DIE("nat", "targets: 10.2.0.1, cpus: 0"), "cpus is accepted only with mode: local"},
    {DIE("direct", "targets: 10.2.0.1:81"), "direct mode can't change the port"},
    {DIE("tunnel", "targets: 10.2.0.1:81"), "tunnel mode can't change the port"},
    {DIE("local", "targets: 10.2.0.1:81") "    protocol: udp", "can't change the port of udp"},
    {DIE("local", "weight: 1001"), "f:6: bad weight '1001'; accepted: auto, or 0 to 1000"},
    {DIE("local", "cpus: 3-1"), "f:6: bad cpus '3-1'"},
    {DIE("local", "cpus: 0-7,64-71"), "a value with a comma needs quotes"},
};

static void bad_files_are_refused_with_line_and_cause(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        struct config *config;
        struct error error = {"accepted"};

        config_parse("f", refusals[i].text, strlen(refusals[i].text), &config, &error);
        if (config || !strstr(error.text, refusals[i].error))
            fail_msg("%s\ngave: %s\nnot: %s", refusals[i].text, error.text, refusals[i].error);
    }
}

static void unreadable_files_are_named(void **state)
{
    struct config *config;
    struct error error;

    (void)state;
    assert_int_equal(config_load(SOURCE_DIR "/none.yaml", &config, &error), -ENOENT);
    assert_non_null(strstr(error.text, "none.yaml: No such file"));
    assert_int_equal(config_load(SOURCE_DIR, &config, &error), -EISDIR);
    assert_int_equal(config_load("/dev/zero", &config, &error), -EINVAL);
    assert_non_null(strstr(error.text, "at most 16 MiB"));
}

static void the_manual_has_every_key(void **state)
{
    FILE *file = fopen(SOURCE_DIR "/man/dielb.yaml.5", "re");
    char *page = NULL;
    size_t size = 0;
    size_t count = 0;

    (void)state;
    assert_non_null(file);
    assert_true(getdelim(&page, &size, '\0', file) > 0);
    for (; config_key_name(count); count++) {
        char entry[64];

        snprintf(entry, sizeof(entry), "\n.It Ic %s :", config_key_name(count));
        if (!strstr(page, entry))
            fail_msg("dielb.yaml(5) lacks %s", config_key_name(count));
    }
    assert_true(count > 30);
    free(page);
    fclose(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(smallest_file_gets_the_defaults),
        cmocka_unit_test(one_address_may_be_a_target_on_several_ports),
        cmocka_unit_test(top_level_keys_match_in_any_case),
        cmocka_unit_test(service_keys_are_read_in_any_order),
        cmocka_unit_test(aliases_and_merges_share_settings),
        cmocka_unit_test(bad_files_are_refused_with_line_and_cause),
        cmocka_unit_test(unreadable_files_are_named),
        cmocka_unit_test(the_manual_has_every_key),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
