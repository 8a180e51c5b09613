#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/address.h"
#include "base/cpus.h"
#include "base/memory.h"
#include "base/suggest.h"

static struct suggestion_text suggest(const char *typed)
{
    static const char *const known[] = {"status", "top", "topology", "trace", "drain"};
    struct suggestion suggestion = {.typed = typed};

    for (size_t i = 0; i < COUNT_OF(known); i++)
        suggest_offer(&suggestion, known[i]);
    return suggest_text(&suggestion);
}

static void near_words_are_suggested(void **state)
{
    (void)state;
    assert_string_equal(suggest("STAUTS").text, " (did you mean 'status'?)");
    assert_string_equal(suggest("tpo").text, " (did you mean 'top'?)");
    assert_string_equal(suggest("topolo").text, " (did you mean 'topology'?)");
    assert_string_equal(suggest("dra").text, " (did you mean 'drain'?)");
    assert_string_equal(suggest("banana").text, "");
    assert_string_equal(suggest("").text, "");
}

static void endpoints_round_trip(void **state)
{
    static const char *const good[] = {"10.0.0.1", "10.0.0.1:65535", "2001:db8::1", "[::]:80"};
    static const char *const bad[] = {"",
                                      "10.0.0",
                                      "10.0.0.1:",
                                      "10.0.0.1:0",
                                      "10.0.0.1:+1",
                                      "10.0.0.1:65536",
                                      "[10.0.0.1]:80",
                                      "[::1]80"};
    struct endpoint endpoint;
    struct sockaddr_storage storage;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(endpoint_parse(good[i], &endpoint));
        endpoint_to_sockaddr(&endpoint, &storage);
        endpoint = endpoint_from_sockaddr((struct sockaddr *)&storage);
        assert_string_equal(endpoint_text(&endpoint).text, good[i]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(endpoint_parse(bad[i], &endpoint));
}

static bool contains(const char *prefix_text, const char *text)
{
    struct prefix prefix;
    struct address address;

    assert_true(prefix_parse(prefix_text, &prefix));
    assert_true(address_parse(text, &address));
    return prefix_contains(&prefix, &address);
}

static void prefixes_end_at_their_bit(void **state)
{
    (void)state;
    assert_true(contains("10.16.0.0/12", "10.31.255.255"));
    assert_false(contains("10.16.0.0/12", "10.32.0.0"));
    assert_true(contains("::1", "::1"));
    assert_false(contains("::/0", "10.0.0.1"));
}

static void cpu_lists_round_trip(void **state)
{
    cpu_set_t cpus;

    (void)state;
    assert_true(cpus_parse("64-71, 3,0-2,1023\n", &cpus));
    assert_string_equal(cpus_text(&cpus).text, "0-3,64-71,1023");
    assert_false(cpus_parse("1024", &cpus));
    assert_false(cpus_parse("1,", &cpus));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(near_words_are_suggested),
        cmocka_unit_test(endpoints_round_trip),
        cmocka_unit_test(prefixes_end_at_their_bit),
        cmocka_unit_test(cpu_lists_round_trip),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
