#include "report/fields.h"
#include "report/metrics.h"
#include "report_check.h"

static struct buffer out;

/* Frees the snapshot before any text is made, as the daemon does. */
static const char *render(struct snapshot snapshot)
{
    struct metrics *metrics = metrics_open(&snapshot);

    sample_free(&snapshot);
    while (metrics_next(metrics, &out))
        continue;
    metrics_close(metrics);
    return take(&out);
}

static size_t occurrences(const char *text, const char *part)
{
    size_t count = 0, size = strlen(part);

    for (; *text; text++)
        count += *text == *part && strncmp(text, part, size) == 0;
    return count;
}

static void values_carry_the_promised_names(void **state)
{
    static const char *const lines[] = {
        "dielb_flows 120",
        "dielb_flows_limit 1000000",
        "dielb_last_reload_successful 1",
        "dielb_dropped_packets_total{reason=\"denied\"} 0",
        "dielb_fallbacks_total{service=\"web0\",reason=\"flood\"} 0",
    };
    static const char *const die_values[][2] = {
        {"\ndielb_die_up", "} 1\n"},
        {"\ndielb_die_draining", "} 0\n"},
        {"\ndielb_die_weight", "} 99\n"},
        {"\ndielb_die_pending_requests", "} 3\n"},
        {"\ndielb_die_connections", "} 120\n"},
        {"\ndielb_die_connections_total", "} 5022\n"},
        {"\ndielb_die_requests_total", "} 20877\n"},
        {"\ndielb_die_cpu_use_ratio", "} 0.425\n"},
        {"\ndielb_die_response_seconds_bucket", ",le=\"0.0005\"} 300\n"},
        {"\ndielb_die_response_seconds_bucket", ",le=\"+Inf\"} 13600\n"},
        {"\ndielb_die_response_seconds_count", "} 13600\n"},
        {"\ndielb_die_response_seconds_sum", "} 1.500000001\n"},
    };
    const char *text = render(sample_snapshot(1, 2, MODE_LOCAL));

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_mentions(text, "\n", lines[i], "\n");
    for (size_t i = 0; i < COUNT_OF(die_values); i++)
        assert_mentions(text, die_values[i][0], "{service=\"web0\",die=\"1\"", die_values[i][1]);
}

static void missing_readings_are_left_out(void **state)
{
    struct snapshot snapshot = sample_snapshot(1, 2, MODE_LOCAL);

    (void)state;
    snapshot.services->dies[0].local.cpu_use = -1;
    assert_int_equal(occurrences(render(snapshot), "\ndielb_die_cpu_use_ratio{"), 1);
    assert_null(strstr(render(sample_snapshot(1, 2, MODE_NAT)), "\ndielb_die_listeners{"));
}

static void a_removed_die_keeps_its_series(void **state)
{
    struct snapshot snapshot = sample_snapshot(1, 2, MODE_NAT);
    const char *text;

    (void)state;
    snapshot.services->dies[0].removed = true;
    text = render(snapshot);
    assert_int_equal(occurrences(text, "\ndielb_die_removed{"), 2);
    assert_has(text, "dielb_die_removed{service=\"web0\",die=\"0\"} 1\n");
    assert_has(text, "dielb_die_removed{service=\"web0\",die=\"1\"} 0\n");
}

/* Each worker of a die has its own listener, and all of them have the same address. */
static void targets_that_share_an_address_are_one_series(void **state)
{
    struct snapshot snapshot = sample_snapshot(1, 1, MODE_LOCAL);
    struct snapshot_die *die = snapshot.services->dies;
    struct snapshot_target first = *die->targets;
    const char *text;

    (void)state;
    while (die->target_count < 4)
        *APPEND(die->targets, die->target_count) = first;
    die->targets[1].endpoint.port = 81;
    die->targets[2].healthy = false;
    text = render(snapshot);
    assert_int_equal(occurrences(text, "\ndielb_target_up{"), 2);
    assert_has(text, "target=\"10.2.0.0:8080\"} 0\n");
    assert_has(text, "target=\"10.2.0.0:81\"} 1\n");
}

static void pieces_join_without_gaps_or_repeats(void **state)
{
    size_t families = occurrences(render(sample_snapshot(0, 0, MODE_NAT)), "# TYPE ");
    const char *text = render(sample_snapshot(50, 16, MODE_NAT));

    (void)state;
    assert_int_equal(occurrences(text, "# TYPE "), families);
    assert_int_equal(occurrences(text, "\ndielb_die_up{"), 800);
    assert_int_equal(occurrences(text, "_bucket{"), 800 * RESPONSE_BUCKETS);
}

/* Each name that follows `lead` in `text` must be found in `other`, between two words. */
static void assert_names_in(const char *text, const char *lead, const char *other,
                            const char *before, const char *after)
{
    assert_has(text, lead);
    while ((text = strstr(text + 1, lead))) {
        char name[128];
        char *bucket;

        assert_int_equal(sscanf(strstr(text, "dielb_"), "%127[a-z_]", name), 1);
        bucket = strstr(name, "_bucket");
        if (bucket)
            *bucket = '\0';
        /* A colon marks the name of a recording rule. */
        if (text[-1] != ':')
            assert_mentions(other, before, name, after);
    }
}

static void the_reference_has_every_metric_and_reason(void **state)
{
    const struct field_reasons *lists[] = {&fields_drops, &fields_fallbacks, &fields_events};
    char *page = read_text(SOURCE_DIR "/docs/metrics.md");

    (void)state;
    assert_names_in(render(sample_snapshot(1, 1, MODE_LOCAL)), "# TYPE ", page, "| `", "` |");
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            assert_mentions(page, "\n| `", lists[i]->names[j], "` |");
    free(page);
}

static void rules_dashboard_and_reference_name_only_real_metrics(void **state)
{
    static const char *const paths[] = {SOURCE_DIR "/tools/package/alerts.yml",
                                        SOURCE_DIR "/tools/package/dashboard.json",
                                        SOURCE_DIR "/docs/metrics.md"};
    const char *text = render(sample_snapshot(1, 1, MODE_LOCAL));

    (void)state;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char *file = read_text(paths[i]);

        assert_names_in(file, "dielb_", text, "# TYPE ", " ");
        free(file);
    }
}

/* NOLINTBEGIN(cert-env33-c): fixed commands */
static void promtool_accepts_metrics_and_rules(void **state)
{
    struct snapshot snapshot;
    FILE *promtool;

    (void)state;
    if (system("command -v promtool >/dev/null") != 0)
        skip();
    snapshot = sample_snapshot(2, 2, MODE_LOCAL);
    sample_rename(&snapshot.services->name, "a \"b\"} 1\n\\ 日本\xff\t");
    promtool = popen("promtool check metrics", "w");
    assert_non_null(promtool);
    fputs(render(snapshot), promtool);
    assert_int_equal(pclose(promtool), 0);
    setenv("RULE_TESTS", SOURCE_DIR "/tests/unit/report_alerts.yml", 1);
    assert_int_equal(system("promtool test rules \"$RULE_TESTS\""), 0);
}
/* NOLINTEND(cert-env33-c) */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_carry_the_promised_names),
        cmocka_unit_test(missing_readings_are_left_out),
        cmocka_unit_test(a_removed_die_keeps_its_series),
        cmocka_unit_test(targets_that_share_an_address_are_one_series),
        cmocka_unit_test(pieces_join_without_gaps_or_repeats),
        cmocka_unit_test(the_reference_has_every_metric_and_reason),
        cmocka_unit_test(rules_dashboard_and_reference_name_only_real_metrics),
        cmocka_unit_test(promtool_accepts_metrics_and_rules),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
