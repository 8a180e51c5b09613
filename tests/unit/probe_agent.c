#include "probe_checks.h"

static void words_are_parsed(void **state)
{
    static const struct {
        const char *line;
        struct agent_reply reply;
    } cases[] = {
        {"75%\n", {75, 0, 0, ""}},
        {"0%", {0, 0, 0, ""}},
        {"UP 12.5%\r\ndown", {12, 0, AGENT_UP, ""}},
        {"50%,maxconn:30,\tmaint,down\n", {50, AGENT_MAINT, AGENT_DOWN, ""}},
        {"drain ready", {-1, AGENT_READY, 0, ""}},
        {"stopped# not up \x1b\xff", {-1, 0, AGENT_DOWN, "not up ??"}},
        {"fail unknown drain", {-1, AGENT_DRAIN, AGENT_DOWN, ""}},
        {"99999999999999999999999%", {AGENT_MAX_PERCENT, 0, 0, ""}},
    };
    static const char *const nonsense[] = {"", "\nup", "75", "-5%", "%", "upper", "#up", "5%x"};
    struct agent_reply reply;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(agent_parse(cases[i].line, strlen(cases[i].line), &reply));
        assert_memory_equal(&reply, &cases[i].reply, sizeof(reply));
    }
    for (size_t i = 0; i < COUNT_OF(nonsense); i++)
        assert_false(agent_parse(nonsense[i], strlen(nonsense[i]), &reply));
}

static void keep_reply(void *context, const struct agent_reply *reply)
{
    *(struct agent_reply *)context = *reply;
    bench.passes++;
}

static void only_whole_understood_replies_count(void **state)
{
    struct agent_reply reply = {0};
    char endless[2 * AGENT_LINE_BYTES];

    (void)state;
    begin_checks(CHECK_NONE);
    bench.config.port = 9; /* the health check's, not the agent's */
    bench.check =
        agent_start(bench.checker, &bench.options.target, &bench.config, keep_reply, &reply);
    run_for(100);

    int listener = listen_on(SERVER, SOCK_STREAM | SOCK_NONBLOCK);
    snprintf(endless, sizeof(endless), "down %01000d", 0);
    say(await_client(listener), endless);
    say(await_client(listener), "hello\n");

    int client = await_client(listener);
    say(client, "drain 4");
    run_for(100);
    assert_int_equal(bench.passes, 0);
    say(client, "0%\n");
    RUN_UNTIL(bench.passes == 1);
    assert_int_equal(reply.percent, 40);
    assert_int_equal(reply.admin, AGENT_DRAIN);

    client = await_client(listener);
    say(client, "ready");
    close(client);
    RUN_UNTIL(bench.passes == 2);
    assert_int_equal(reply.admin, AGENT_READY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_parsed),
        CHECK_TEST(only_whole_understood_replies_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
