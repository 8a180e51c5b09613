/* The status as dielbctl reads it, and what `top` makes of it. */
#include <math.h>

#include "ctl/top_model.h"
#include "ctl/top_screen.h"
#include "report/report.h"
#include "report_check.h"

static json_t *parse(const struct snapshot *snapshot)
{
    struct buffer out = {0};
    json_t *status;

    report_json(&out, snapshot);
    status = json_loadb(out.bytes, out.size, JSON_REJECT_DUPLICATES, NULL);
    buffer_free(&out);
    assert_non_null(status);
    return status;
}

static void status_has_the_promised_shape(void **state)
{
    struct snapshot snapshot = sample_snapshot(1, 1, MODE_NAT);
    const char *name, *mode, *policy, *die_state, *by_hand;
    int version, healthy, weight;
    json_int_t bytes;
    json_t *status;

    (void)state;
    snapshot.services->dies->state = DIE_DRAINING;
    snapshot.services->dies->by_hand = BY_HAND_DRAIN;
    sample_rename(&snapshot.services->name, "\"a\\\t\x7f 日本");
    status = parse(&snapshot);
    assert_int_equal(json_unpack(status, "{si s[{ss ss ss s[{ss sb s[s!] si sI}!]}!]}", "version",
                                 &version, "services", "name", &name, "mode", &mode, "policy",
                                 &policy, "dies", "state", &die_state, "healthy", &healthy,
                                 "set_by_hand", &by_hand, "weight", &weight, "bytes_in_total",
                                 &bytes),
                     0);
    assert_true(version == 1 && healthy && weight == 100 && bytes == 5312000000);
    assert_string_equal(name, snapshot.services->name);
    assert_string_equal(mode, "nat");
    assert_string_equal(policy, "pending");
    assert_string_equal(die_state, "draining");
    assert_string_equal(by_hand, "drain");
    json_decref(status);
    sample_free(&snapshot);
}

static void any_bytes_in_a_reason_give_valid_json(void **state)
{
    static const unsigned char bytes[] = {'"',  '\\', 1,    0x7f, 'a',  0x80, 0x90, 0xa0, 0xbf,
                                          0xc0, 0xc2, 0xe0, 0xed, 0xf0, 0xf4, 0xf5, 0xf8, 0xff};
    struct snapshot snapshot = sample_snapshot(1, 1, MODE_NAT);
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 2000; round++) {
        for (int i = 0; i < 100; i++)
            snapshot.services->dies->reason[i] = (char)bytes[rand_r(&seed) % sizeof(bytes)];
        json_decref(parse(&snapshot));
    }
    sample_free(&snapshot);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the status is */
static void assert_keys_in(const char *page, json_t *value)
{
    const char *key;
    json_t *member;
    size_t i;

    json_array_foreach(value, i, member)
        assert_keys_in(page, member);
    json_object_foreach(value, key, member) {
        assert_mentions(page, "`", key, "`");
        assert_keys_in(page, member);
    }
}

static void the_reference_has_every_key(void **state)
{
    struct snapshot snapshot = sample_snapshot(1, 1, MODE_LOCAL);
    char *page = read_text(SOURCE_DIR "/docs/metrics.md");
    json_t *status = parse(&snapshot);

    (void)state;
    assert_keys_in(page, status);
    json_decref(status);
    free(page);
    sample_free(&snapshot);
}

static void rates_follow_a_die_that_moves_and_never_go_negative(void **state)
{
    struct snapshot snapshot = sample_snapshot(1, 2, MODE_NAT);
    struct snapshot_die *dies = snapshot.services->dies, first = dies[0];
    struct top_model model = {0};
    const struct top_die *die;

    (void)state;
    top_model_update(&model, parse(&snapshot), 1000);
    assert_true(isnan(model.services->dies->now[TOP_CONNECTION_RATE]));
    dies[0] = dies[1];
    dies[1] = first;
    dies[1].connections_total += 100;
    dies[1].responses[3] += 100;
    snapshot.drops[DROP_TTL] = snapshot.drops[DROP_DENIED] = 4;
    top_model_update(&model, parse(&snapshot), 3000);
    die = &model.services->dies[1];
    assert_true(die->now[TOP_CONNECTION_RATE] == 50 && model.drop_rate == 4);
    assert_true(fabs(die->now[TOP_P50] - 0.0015) < 1e-9);
    assert_true(isnan(die->now[TOP_CPU_USE]) && isnan(model.services->dies[0].now[TOP_P50]));
    dies[1].connections_total = 0;
    top_model_update(&model, parse(&snapshot), 4000);
    die = &model.services->dies[1];
    assert_true(isnan(die->now[TOP_CONNECTION_RATE]));
    assert_true(die->history[TOP_CONNECTION_RATE][1] == 50);
    top_model_free(&model);
    sample_free(&snapshot);
}

static void figures_fit_their_columns(void **state)
{
    (void)state;
    for (int step = -1000; step < 4000; step++) {
        double value = pow(1.01, step);

        assert_in_range(strlen(top_screen_number(value, TOP_UNIT_RATE).text), 1, 4);
        assert_in_range(strlen(top_screen_number(fmin(value, 9), TOP_UNIT_SECONDS).text), 1, 5);
    }
    assert_string_equal(top_screen_number(12345, TOP_UNIT_COUNT).text, "12k");
    assert_string_equal(top_screen_number(0.0042, TOP_UNIT_SECONDS).text, "4.2ms");
    assert_string_equal(top_screen_number(NAN, TOP_UNIT_RATIO).text, "-");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(status_has_the_promised_shape),
        cmocka_unit_test(any_bytes_in_a_reason_give_valid_json),
        cmocka_unit_test(the_reference_has_every_key),
        cmocka_unit_test(rates_follow_a_die_that_moves_and_never_go_negative),
        cmocka_unit_test(figures_fit_their_columns),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
