#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "policy/health.h"
#include "policy/weights.h"

enum {
    DIES = 4,
    SLOW_START_MS = 5000
};

struct service {
    struct weights_die dies[DIES];
    struct weights_state states[DIES];
    uint64_t now_ms;
};

static int set_up(void **state)
{
    static struct service service;

    service = (struct service){.now_ms = 1000};
    for (size_t i = 0; i < DIES; i++)
        service.dies[i] =
            (struct weights_die){.input = {.weight = -1, .agent_percent = 100, .available = true},
                                 .state = &service.states[i]};
    *state = &service;
    return 0;
}

static void tick(struct service *service, unsigned ticks)
{
    while (ticks--)
        weights_update(service->dies, DIES, SLOW_START_MS, service->now_ms += WEIGHTS_TICK_MS);
}

static void expect_reason(const struct weights_die *die, const char *words)
{
    char text[200];

    weights_reason(die, text, sizeof(text));
    if (!strstr(text, words))
        fail_msg("'%s' lacks '%s'", text, words);
}

static void health_has_hysteresis(void **state)
{
    struct health health = {0};

    (void)state;
    assert_true(health_record(&health, true, 3, 2));
    for (int i = 0; i < 99; i++)
        assert_false(health_record(&health, i % 3 == 2, 3, 2));
    assert_false(health_record(&health, false, 3, 2));
    assert_false(health_record(&health, false, 3, 2));
    assert_true(health_record(&health, false, 3, 2));
    assert_int_equal(health.state, HEALTH_DOWN);
    assert_false(health_record(&health, true, 3, 2));
    assert_true(health_record(&health, true, 3, 2));
    assert_int_equal(health.state, HEALTH_UP);

    health = (struct health){0};
    assert_true(health_record(&health, false, 3, 2));
    assert_int_equal(health.state, HEALTH_DOWN);
}

static void fixed_and_automatic_weights_share_a_scale(void **state)
{
    struct service *service = *state;
    struct weights_die *dies = service->dies;

    dies[0].input.cpu_count = 16;
    dies[1].input.cpu_count = 8;
    dies[2].input.weight = 50;
    dies[3].input.weight = 0;
    tick(service, 1);
    assert_int_equal(dies[0].output.shown, 100);
    assert_int_equal(dies[1].output.shown, 50);
    assert_int_equal(dies[2].output.kernel, dies[1].output.kernel);
    assert_int_equal(dies[3].output.kernel + dies[3].output.hash, 0);
    assert_in_range(dies[1].output.cap, 0.46 * WEIGHTS_WHOLE_SHARE, 0.47 * WEIGHTS_WHOLE_SHARE);
    expect_reason(&dies[2], "fixed weight 50");
}

static void agents_scale_weights_without_overflow(void **state)
{
    struct service *service = *state;
    struct weights_die *dies = service->dies;

    dies[0].input = (struct weights_input){.weight = 1000, .agent_percent = 400, .available = true};
    dies[1].input = (struct weights_input){.weight = 1, .agent_percent = 1, .available = true};
    dies[2].input.agent_percent = 0;
    dies[3].input.weight = 1000;
    tick(service, 1);
    assert_int_equal(dies[0].output.kernel, 65535);
    assert_int_equal(dies[1].output.kernel, 1);
    assert_int_equal(dies[2].output.kernel, 0);
    assert_in_range(dies[3].output.kernel, 16383, 16384);
    expect_reason(&dies[0], "agent asks for 400%");
}

static void only_a_die_that_joins_starts_slowly(void **state)
{
    struct service *service = *state;
    struct weights_die *dies = service->dies;

    dies[0].input.available = dies[1].input.available = false;
    tick(service, 5);
    dies[1].input.available = true;
    tick(service, 20);
    assert_int_equal(dies[0].output.kernel, 0);
    assert_int_equal(dies[1].output.shown, 100);

    dies[0].input.available = true;
    tick(service, 1);
    assert_int_equal(dies[0].output.shown, 10);
    assert_int_equal(dies[0].output.hash, dies[1].output.hash);
    expect_reason(&dies[0], "slow start at 10%");

    /* A restart keeps the state alone. */
    dies[0].output = (struct weights_output){0};
    service->now_ms += 2400;
    tick(service, 1);
    assert_int_equal(dies[0].output.shown, 55);
    tick(service, 25);
    assert_int_equal(dies[0].output.kernel, dies[1].output.kernel);
}

static void a_failed_check_counts_for_a_while(void **state)
{
    struct service *service = *state;
    struct weights_die *die = service->dies;

    tick(service, 1);
    die->input.totals.failed_checks++;
    tick(service, 1);
    assert_in_range(die->output.shown, 60, 70);
    assert_int_equal(die->output.hash, die[1].output.hash);
    expect_reason(die, "failed a recent check");
    tick(service, 30);
    assert_int_equal(die->output.shown, 100);
}

static void local_readings_count_without_traffic(void **state)
{
    struct service *service = *state;
    struct weights_die *dies = service->dies;

    for (size_t i = 0; i < DIES; i++)
        dies[i].input.cpu_count = 2;
    dies[1].input.accept_queue = 6;
    for (int i = 0; i < 80; i++) {
        dies[0].input.totals.busy_ns += 200000000;
        dies[2].input.totals.remote_pages += 1000;
        dies[3].input.totals.busy_ns += 150000000;
        dies[3].input.totals.local_pages += 1000;
        tick(service, 1);
    }
    assert_int_equal(dies[0].output.shown, 80);
    assert_int_equal(dies[1].output.shown, 25);
    assert_int_equal(dies[2].output.shown, 85);
    assert_int_equal(dies[3].output.shown, 100);
    expect_reason(&dies[0], "CPUs are full");
    expect_reason(&dies[1], "accept queue of 6.0");
    expect_reason(&dies[2], "100% of new memory is remote");
}

static void answer(struct weights_die *die, unsigned count, unsigned bucket, uint32_t pending)
{
    die->input.totals.requests += count;
    die->input.totals.responses[bucket] += count;
    die->input.totals.response_ns += (uint64_t)count * (RESPONSE_BUCKET_NS << bucket) * 3 / 4;
    die->input.pending = pending;
}

static void one_slow_answer_moves_no_weight(void **state)
{
    struct service *service = *state;

    for (unsigned quick = 1; quick <= 1000; quick *= 10) {
        tick(service, 400);
        for (size_t i = 0; i < DIES; i++)
            answer(&service->dies[i], quick, 3, 0);
        answer(service->dies, 1, 11, 0);
        tick(service, 1);
        assert_int_equal(service->dies[0].output.shown, 100);
    }
}

static void a_longer_queue_is_not_a_slower_die(void **state)
{
    struct service *service = *state;

    for (int pending = 19; pending >= 4; pending -= 15) {
        for (int round = 0; round < 50; round++) {
            answer(service->dies, 100, 7, pending);
            for (size_t i = 1; i < DIES; i++)
                answer(&service->dies[i], 100, 5, 4);
            tick(service, 1);
        }
        assert_int_equal(service->dies[0].output.shown < 50, pending == 4);
    }
}

/* Die 0 is asked 8 times and answers nothing, while the others go on. */
static void fall_silent(struct service *service, uint32_t pending, int ticks)
{
    service->dies[0].input.totals.connections += 8;
    service->dies[0].input.totals.requests += 8;
    for (int round = 0; round < ticks; round++) {
        service->dies[0].input.pending = round ? pending : 8;
        for (size_t i = 1; i < DIES; i++)
            answer(&service->dies[i], 10, 3, 0);
        tick(service, 1);
    }
}

static void a_silent_die_is_tried_again(void **state)
{
    struct service *service = *state;
    const struct weights_die *die = service->dies;

    tick(service, 1);
    fall_silent(service, 0, 10);
    assert_int_equal(die->output.shown, 100);
    fall_silent(service, 8, 10);
    assert_int_equal(die->output.shown, 6);
    expect_reason(die, "left 8 waiting");
    fall_silent(service, 0, 40);
    assert_int_equal(die->output.shown, 100);
}

/* Of any size, and often 0. */
static uint64_t wild(unsigned short seed[3])
{
    uint64_t bits = (uint64_t)jrand48(seed) << 32 | (uint32_t)jrand48(seed);

    return nrand48(seed) % 3 ? bits >> nrand48(seed) % 64 : 0;
}

static void any_input_gives_outputs_in_range(void **state)
{
    struct service *service = *state;
    unsigned short seed[3] = {1, 2, 3};
    char text[40];

    for (int round = 0; round < 20000; round++) {
        struct weights_die *die = &service->dies[round % DIES];

        die->input = (struct weights_input){
            .weight = (int[]){-1, -1, 0, 1, 1000}[nrand48(seed) % 5],
            .cpu_count = wild(seed) % 1025,
            .agent_percent = wild(seed) % 1000,
            .available = nrand48(seed) % 16,
            .pending = (uint32_t)wild(seed),
            .accept_queue = (uint32_t)wild(seed),
            .totals = {{0},
                       wild(seed),
                       wild(seed),
                       wild(seed),
                       wild(seed),
                       wild(seed),
                       wild(seed),
                       wild(seed),
                       wild(seed)},
        };
        for (int i = 0; i < RESPONSE_BUCKETS; i++)
            die->input.totals.responses[i] = wild(seed);
        weights_update(service->dies, DIES, wild(seed) % 9000,
                       service->now_ms += wild(seed) % 12000);
        weights_reason(die, text, sizeof(text));

        bool takes = die->input.available && die->input.weight && die->input.agent_percent;
        assert_in_range(die->output.kernel, takes, takes * 65535);
        assert_in_range(die->output.hash, takes, takes * 65535);
        assert_in_range(die->output.cap, 1, WEIGHTS_WHOLE_SHARE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(health_has_hysteresis),
        cmocka_unit_test_setup(fixed_and_automatic_weights_share_a_scale, set_up),
        cmocka_unit_test_setup(agents_scale_weights_without_overflow, set_up),
        cmocka_unit_test_setup(only_a_die_that_joins_starts_slowly, set_up),
        cmocka_unit_test_setup(a_failed_check_counts_for_a_while, set_up),
        cmocka_unit_test_setup(local_readings_count_without_traffic, set_up),
        cmocka_unit_test_setup(one_slow_answer_moves_no_weight, set_up),
        cmocka_unit_test_setup(a_longer_queue_is_not_a_slower_die, set_up),
        cmocka_unit_test_setup(a_silent_die_is_tried_again, set_up),
        cmocka_unit_test_setup(any_input_gives_outputs_in_range, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
