#include "probe/load.h"
#include "probe_support.h"
#include "scratch.h"

static char root[] = "/tmp/dielb-load-XXXXXX";

static const cpu_set_t *set(const char *text)
{
    static cpu_set_t numbers;

    assert_true(cpus_parse(text, &numbers));
    return &numbers;
}

static void cpu_time_is_summed_and_never_falls(void **state)
{
    struct load *load = load_new(root);
    struct load_time time;

    (void)state;
    load_read(load);
    assert_false(load_time(load, set("0"), &time));
    scratch_put(root, "proc/stat",
                "cpu  9 9 9 9 9 9 9 9 9 9\ncpu0 1 2 3 100 50 4 5 6 1 1\n"
                "cpu7 10 0 0 10 0 0 0 0 0 0\ncpu9999 1 1 1 1 1 1 1 1\nintr 5");
    load_read(load);
    assert_true(load_time(load, set("0-7"), &time));
    assert_int_equal(time.busy_ms, 310);
    assert_int_equal(time.total_ms, 1910);
    assert_false(load_time(load, set("1-6"), &time));

    scratch_put(root, "proc/stat", "cpu0 1 2 3 100 40 4 5 6 1 1");
    load_read(load);
    assert_true(load_time(load, set("0-7"), &time));
    assert_int_equal(time.total_ms, 1910);
    assert_false(load_time(load, set("7"), &time));
    load_free(load);
}

static void pages_are_summed_or_missing(void **state)
{
    struct load *load = load_new(root);
    struct load_pages pages;

    (void)state;
    scratch_put(root, "sys/devices/system/node/node0/numastat",
                "numa_hit 9\nlocal_node 100\nother_node 5");
    scratch_put(root, "sys/devices/system/node/node2/numastat",
                "numa_hit 9\nlocal_node 20\nother_node 1");
    load_read(load);
    assert_true(load_pages(load, set("0,2"), &pages));
    assert_int_equal(pages.local, 120);
    assert_int_equal(pages.remote, 6);
    assert_false(load_pages(load, set("0-2"), &pages));
    assert_false(load_pages(load, set(""), &pages));
    load_free(load);
}

static void this_machine_is_read(void **state)
{
    struct load *load = load_new("");
    struct load_time time;

    (void)state;
    load_read(load);
    assert_true(load_time(load, set("0-1023"), &time));
    assert_in_range(time.busy_ms, 1, time.total_ms);
    load_free(load);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpu_time_is_summed_and_never_falls),
        cmocka_unit_test(pages_are_summed_or_missing),
        cmocka_unit_test(this_machine_is_read),
    };

    if (!mkdtemp(root))
        return 1;

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    scratch_remove(root);
    return failures;
}
