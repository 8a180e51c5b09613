#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "profile/reading.h"
#include "profile/recording.h"

static struct recording parse(const char *text, double bytes)
{
    FILE *samples = fmemopen((char *)text, strlen(text), "r");
    struct recording recording = {.bytes = bytes};
    struct error error;

    assert_int_equal(recording_parse("test", samples, &recording, &error), 0);
    fclose(samples);
    return recording;
}

static void functions_rank_by_potential_gain(void **state)
{
    struct recording one = parse("  200 cycles:u:   7f01 walk (/usr/sbin/server)\n"
                                 " 4000 cycles:u:  ffff81 copy ([kernel.kallsyms])\n",
                                 100);
    struct recording many = parse(" 1500 cycles:u:   7f01 walk (/usr/sbin/server)\n"
                                  "  500 cycles:u:   7f02 walk (/opt/server)\n"
                                  " 7500 cycles:u:  ffff81 copy ([kernel.kallsyms])\n"
                                  "  500 cycles:u:   7f03 A::f(int, char)\033\377 (/lib/a b.so)\n",
                                  200);
    struct recording_gain *gains;
    struct error error;
    size_t count;

    (void)state;
    assert_int_equal(recording_compare(&one, &many, &gains, &count, &error), 0);
    assert_int_equal(count, 3);
    assert_string_equal(gains[0].function, "walk (server)");
    assert_float_equal(gains[0].one_cost, 2, 1e-6);
    assert_float_equal(gains[0].many_cost, 10, 1e-6);
    assert_float_equal(gains[0].share, 0.20, 1e-6);
    assert_float_equal(gains[0].gain, 0.16, 1e-6);
    assert_string_equal(gains[1].function, "A::f(int, char)?? (a b.so)");
    assert_float_equal(gains[1].gain, 0.05, 1e-6);
    assert_float_equal(gains[2].gain, -0.05, 1e-6);
    free(gains);
    recording_free(&one);
    recording_free(&many);
}

static void an_interval_has_differences_ratios_and_nulls(void **state)
{
    struct profile_reading before = {10, 100, 0, 1000, {500, 0, 7, PROFILE_MISSING, 9}};
    struct profile_reading after = {40, 200, 100, 1900, {4500, 6000, PROFILE_MISSING, 5, 9}};
    json_t *row = profile_interval(3, &before, &after),
           *per_byte = json_object_get(row, "per_byte");

    (void)state;
    assert_float_equal(json_real_value(json_object_get(row, "cpu_use")), 0.3, 1e-6);
    assert_float_equal(json_real_value(json_object_get(row, "instructions_per_cycle")), 1.5, 1e-6);
    assert_float_equal(json_real_value(json_object_get(per_byte, "cycles")), 4, 1e-6);
    assert_float_equal(json_real_value(json_object_get(per_byte, "cpu_ns")), 30000, 1e-6);
    assert_true(json_is_null(json_object_get(row, "cache_misses")));
    assert_true(json_is_null(json_object_get(per_byte, "remote_accesses")));
    assert_true(json_is_integer(json_object_get(row, "context_switches")));
    json_decref(row);

    after.bytes_out = 0;
    row = profile_interval(3, &before, &after);
    assert_true(json_is_null(json_object_get(row, "bytes")));
    json_decref(row);
}

static json_t *service(const char *cpus, int in, int out)
{
    return json_pack("{s:[{s:s*, s:i, s:i}]}", "dies", "cpus", cpus, "bytes_in_total", in,
                     "bytes_out_total", out);
}

static void bytes_go_to_the_die_that_holds_the_cpus(void **state)
{
    json_t *status = json_pack("{s:[oooo]}", "services", service("2-3", 1, 10), service("3", 2, 20),
                               service("1-2", 4, 40), service(NULL, 8, 80));
    struct profile_reading readings[2];
    struct topology *topology;
    struct error error;

    (void)state;
    assert_int_equal(topology_load("numa:2 pu:2", DIE_UNIT_CACHE, &topology, &error), 0);
    profile_take_bytes(topology, status, readings);
    assert_int_equal(readings[0].bytes_out, PROFILE_MISSING);
    assert_int_equal(readings[1].bytes_in, 3);
    assert_int_equal(readings[1].bytes_out, 30);
    topology_free(topology);
    json_decref(status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_rank_by_potential_gain),
        cmocka_unit_test(an_interval_has_differences_ratios_and_nulls),
        cmocka_unit_test(bytes_go_to_the_die_that_holds_the_cpus),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
