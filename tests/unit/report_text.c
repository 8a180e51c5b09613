#include <inttypes.h>
#include <time.h>

#include "report/escape.h"
#include "report/report.h"
#include "report_check.h"

static struct buffer out;

static void numbers_match_printf(void **state)
{
    char expected[32];

    (void)state;
    for (uint64_t power = 1, i = 0; i < 20; i++, power *= 10) {
        for (uint64_t value = power - 2; value != power + 2; value++) {
            snprintf(expected, sizeof(expected), "%" PRIu64, value);
            buffer_number(&out, value);
            assert_string_equal(take(&out), expected);
        }
    }
}

static void decimals_are_exact_and_short(void **state)
{
    static const struct {
        uint64_t value;
        const char *text;
    } cases[] = {{0, "0"},
                 {1, "0.000000001"},
                 {250000, "0.00025"},
                 {10000000000, "10"},
                 {UINT64_MAX, "18446744073.709551615"}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer_decimal(&out, cases[i].value, 9);
        assert_string_equal(take(&out), cases[i].text);
    }
}

static void awkward_text_stays_text(void **state)
{
    const char *text = "a\"\\\n\x1b日\xc2\x9b\xe6";

    (void)state;
    escape_json(&out, text);
    assert_string_equal(take(&out), "\"a\\\"\\\\\\n\\u001b日\xc2\x9b\uFFFD\"");
    escape_label(&out, text);
    assert_string_equal(take(&out), "\"a\\\"\\\\\\n\\\\x1b日\xc2\x9b\uFFFD\"");
    assert_int_equal(escape_text(&out, text), 25);
    assert_string_equal(take(&out), "a\"\\\\x0a\\x1b日\\xc2\\x9b\\xe6");
}

static void table_shows_reasons_marks_and_notes(void **state)
{
    struct snapshot snapshot = sample_snapshot(1, 2, MODE_NAT);
    struct snapshot_service *service = snapshot.services;

    (void)state;
    snapshot.drops[DROP_DENIED] = 7;
    service->by_hand = BY_HAND_POLICY;
    service->note = "mend this";
    service->fallbacks[FALLBACK_FLOOD] = 2;
    service->dies[1].state = DIE_DRAINING;
    service->dies[1].by_hand = BY_HAND_DRAIN | BY_HAND_WEIGHT;
    sample_rename(&service->dies[1].name, "日本");
    report_table(&out, &snapshot, 0);
    assert_string_equal(
        take(&out), "ports: eth0 (native XDP), eth1 of bond0 (generic XDP)\n"
                    "flows: 120 of 1000000\n"
                    "drops: denied 7\n\n"
                    "web0: tcp 192.0.2.10:80, mode nat, policy pending*\n"
                    "  DIE   STATE      WEIGHT  PENDING  OPEN  TOTAL  REASON\n"
                    "  0     up            100        3   120   5021  checks pass; weight learned\n"
                    "  日本  draining*     99*        3   120   5022  checks pass; weight learned\n"
                    "  fallbacks: flood 2\n"
                    "  note: mend this\n\n"
                    "* set by hand\n");
    sample_free(&snapshot);
}

static void table_fits_the_terminal_and_loses_no_word(void **state)
{
    (void)state;
    for (enum mode mode = MODE_LOCAL; mode <= MODE_NAT; mode++) {
        struct snapshot snapshot = sample_snapshot(2, 3, mode);
        struct snapshot_die *die = &snapshot.services[1].dies[2];

        snprintf(die->reason, sizeof(die->reason), "%s",
                 "three checks in a row have failed, and the last of them said that the "
                 "connection was refused");
        for (size_t width = 60; width < 200; width++) {
            const char *text;

            report_table(&out, &snapshot, width);
            text = take(&out);
            assert_in_range(longest_line(text), 1, width);
            assert_has(text, " three checks");
            assert_has(text, " refused\n");
        }
        sample_free(&snapshot);
    }
}

static void flows_are_one_document_with_a_line_each(void **state)
{
    struct snapshot_flow flow = {"web", "0", "closing", IPPROTO_TCP, .expires_in_ms = 1500};

    (void)state;
    endpoint_parse("[2001:db8::7]:4000", &flow.client);
    endpoint_parse("[2001:db8::1]:80", &flow.listen);
    report_flows_begin(&out, true);
    report_flows_end(&out, true);
    assert_string_equal(take(&out), "{\"version\":1,\"flows\":[\n]}\n");
    report_flow(&out, &flow, true, true);
    report_flow(&out, &flow, true, false);
    assert_has(take(&out), "\"expires_in_seconds\":1.5},\n{\"service\":\"web\"");
    report_flow(&out, &flow, false, true);
    assert_string_equal(
        take(&out), "web      0    [2001:db8::7]:4000    [2001:db8::1]:80      closing      1s\n");
}

static void trace_gives_scores_and_reasons(void **state)
{
    struct snapshot_trace trace = {TRACE_KIND_CHOICE,
                                   POLICY_PENDING,
                                   "web",
                                   "1",
                                   IPPROTO_TCP,
                                   .scores = {{"0", 3, 9, 100, true}, {"1", 0, 2, 12.5, false}},
                                   .score_count = 2};

    (void)state;
    setenv("TZ", "UTC", 1);
    tzset();
    endpoint_parse("198.51.100.7:4000", &trace.client);
    endpoint_parse("192.0.2.10:80", &trace.listen);
    report_trace(&out, &trace, 61007, false);
    assert_string_equal(take(&out), "00:01:01.007 web 198.51.100.7:4000 > 192.0.2.10:80 die 1 by "
                                    "pending: 0(p3 c9 w100 capped) 1(p0 c2 w12.5)\n");
    trace = (struct snapshot_trace){TRACE_KIND_DROP, DROP_TTL, .service = "", .die = ""};
    report_trace(&out, &trace, 0, false);
    assert_has(take(&out), " - - > - drop ttl_exceeded: the packet has no hops left\n");
    trace.reason = DROP_COUNT;
    report_trace(&out, &trace, 0, true);
    assert_has(take(&out), "\"verdict\":\"drop\",\"reason\":\"unknown\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_match_printf),
        cmocka_unit_test(decimals_are_exact_and_short),
        cmocka_unit_test(awkward_text_stays_text),
        cmocka_unit_test(table_shows_reasons_marks_and_notes),
        cmocka_unit_test(table_fits_the_terminal_and_loses_no_word),
        cmocka_unit_test(flows_are_one_document_with_a_line_each),
        cmocka_unit_test(trace_gives_scores_and_reasons),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
