/* Every scenario runs with several seeds, and prints the range of what it bounds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "policy_model.h"

enum {
    SEEDS = 5,
    MOST_BOUNDS = 8
};

struct bound {
    const char *what;
    double least, most, lowest, highest;
};

struct trial {
    struct model model;
    unsigned seed;
    struct bound bounds[MOST_BOUNDS];
    size_t next;
};

struct scenario {
    const char *name;
    void (*play)(struct trial *trial, const struct scenario *scenario);
    size_t dies;
    double load;    /* open */
    size_t clients; /* closed */
    enum conduct conduct;
    double speed, dawdlers;
};

static void expect(struct trial *trial, const char *what, double value, double least, double most)
{
    struct bound *bound = &trial->bounds[trial->next++];

    if (!bound->what)
        *bound = (struct bound){what, least, most, value, value};
    assert_false(isnan(value));
    bound->lowest = fmin(bound->lowest, value);
    bound->highest = fmax(bound->highest, value);
}

static struct model *start(struct trial *trial, const struct scenario *scenario,
                           const double *speeds)
{
    model_start(&trial->model, trial->seed, scenario->dies, speeds);
    model_load(&trial->model, scenario->load);
    trial->model.clients = scenario->clients;
    trial->model.dawdlers = scenario->dawdlers;
    return &trial->model;
}

static double p99_when_told(struct trial *trial, const struct scenario *scenario,
                            const double *speeds)
{
    struct model *model = start(trial, scenario, speeds);

    for (size_t i = 0; i < model->count; i++)
        model->policy[i].input.weight = (int)(100 * model->dies[i].speed);
    model_run(model, 30);
    return model_p99_ms(model);
}

static void unequal(struct trial *trial, const struct scenario *scenario)
{
    static const double speeds[] = {0.5, 1, 1, 0.5};
    double told = p99_when_told(trial, scenario, speeds);
    struct model *model = start(trial, scenario, speeds);

    model_run(model, 30);
    expect(trial, "p99 in ms", model_p99_ms(model), 0, 85);
    expect(trial, "p99 against true weights", model_p99_ms(model) / told, 0, 1.12);
    expect(trial, "a slow die's weight", model->mean_weight[0], 40, 68);
    expect(trial, "a fast die's weight", model->mean_weight[1], 92, 100);
}

static void equal(struct trial *trial, const struct scenario *scenario)
{
    double told = p99_when_told(trial, scenario, NULL);
    struct model *model = start(trial, scenario, NULL);

    model_run(model, 30);
    expect(trial, "p99 against fixed weights", model_p99_ms(model) / told, 0, 1.1);
    expect(trial, "mean weight", model->mean_weight[0], 90, 100);
    expect(trial, "greatest share", model->greatest_share, 1, 1.4);
}

static void slow_clients(struct trial *trial, const struct scenario *scenario)
{
    double speeds[] = {scenario->speed, scenario->speed, scenario->speed, scenario->speed};
    struct model *model = start(trial, scenario, speeds);

    model_run(model, 30);
    expect(trial, "mean weight", fmin(model->mean_weight[0], model->mean_weight[1]), 90, 100);
}

static void halves(struct trial *trial, const struct scenario *scenario)
{
    struct model *model = start(trial, scenario, NULL);
    const struct weights_output *output = &model->policy[0].output;

    model_run(model, 10);
    model->dies[0].speed = 0.5;
    model_run(model, 3);
    expect(trial, "weight after 3 s", output->shown, 30, 75);
    model_run(model, 10);
    expect(trial, "mean weight then", model->mean_weight[0], 30, 72);
    model->dies[0].speed = 1;
    model_run(model, 8);
    model_run(model, 3);
    expect(trial, "weight 8 s after recovery", model->mean_weight[0], 88, 100);
}

static void fails_fast(struct trial *trial, const struct scenario *scenario)
{
    struct model *model = start(trial, scenario, NULL);
    double greatest = 0;

    /* A light start shows the others at their best, which makes their queues stand out. */
    model->clients = 4;
    model_run(model, trial->seed % 2 * 3);
    model->clients = scenario->clients;
    model_run(model, trial->seed % 3);
    model->dies[0].conduct = scenario->conduct;
    for (int second = 0; second < 15; second++) {
        model_run(model, 1);
        greatest = fmax(greatest, model_share(model, 0));
    }
    expect(trial, "greatest share in a second", greatest, 0, 1.95);
    expect(trial, "last share", model_share(model, 0), 0,
           scenario->conduct == RESETS ? 1.05 : 1.95);
}

static void fails_fast_among_unequal(struct trial *trial, const struct scenario *scenario)
{
    struct model *model = start(trial, scenario, (double[]){1, 1, 1, 0.5});

    model->dies[0].conduct = ANSWERS_503;
    model_run(model, 20);
    expect(trial, "a sound die's weight", model->mean_weight[1], 40, 60);
    expect(trial, "slow against sound", model->mean_weight[3] / model->mean_weight[1], 0.3, 0.75);
}

static void one_is_faster(struct trial *trial, const struct scenario *scenario)
{
    struct model *model = start(trial, scenario, (double[]){1, 0.2, 0.2, 0.2});

    model_run(model, 5);
    model_run(model, 20);
    expect(trial, "its share", model_share(model, 0), 2.2, 3.2);
    expect(trial, "p99 in ms", model_p99_ms(model), 0, 250);
    model->dies[0].conduct = ANSWERS_503;
    model_run(model, 2);
    model_run(model, 1);
    expect(trial, "its share 2 s after it fails", model_share(model, 0), 0, 1.95);
}

static void one_is_slower(struct trial *trial, const struct scenario *scenario)
{
    struct model *model = start(trial, scenario, (double[]){0.2, 1, 1, 1});

    model_run(model, 10);
    expect(trial, "its share", model_share(model, 0), 0, 0.45);
}

static void never_answers(struct trial *trial, const struct scenario *scenario)
{
    struct model *model = start(trial, scenario, NULL);

    model_run(model, trial->seed % 2 * 5);
    model->dies[0].conduct = NEVER_ANSWERS;
    model_run(model, 2);
    model_run(model, 20);
    expect(trial, "its weight", model->mean_weight[0], 1, scenario->load < 0.1 ? 35 : 15);
    expect(trial, "its share", model_share(model, 0), 0, 0.05);
    model->dies[0].conduct = SERVES;
    model_run(model, 40);
    model_run(model, 2);
    expect(trial, "its weight 40 s after recovery", model->mean_weight[0], 88, 100);
}

static void falls_idle(struct trial *trial, const struct scenario *scenario)
{
    struct model *model = start(trial, scenario, (double[]){0.2, 1, 1, 1});
    unsigned changes = 0;

    model_run(model, 5);
    model_load(model, 0);
    model_run(model, 35);
    for (uint64_t tick = 1; tick < 100; tick++)
        changes +=
            weights_update(model->policy, model->count, 0, (uint64_t)model->now_ms + tick * 100);
    expect(trial, "the slow die's weight", model->policy[0].output.shown, 100, 100);
    expect(trial, "further changes", changes, 0, 0);
}

static const struct scenario scenarios[] = {
    {"speeds 0.5 1 1 0.5 at 85%", unequal, 4, .load = 0.85},
    {"4 equal dies at 85%", equal, 4, .load = 0.85},
    {"16 equal dies at 50%", equal, 16, .load = 0.5},
    {"4 equal dies at 5%", equal, 4, .load = 0.05},
    {"4 equal dies at 10 a second", equal, 4, .load = 0.005},
    {"4 equal dies under 1 client", equal, 4, .clients = 1},
    {"1% slow clients at 50%", slow_clients, 4, .load = 0.5, .speed = 1, .dawdlers = 0.01},
    {"20% slow clients at 5%", slow_clients, 4, .load = 0.05, .speed = 1, .dawdlers = 0.2},
    {"5% slow clients of 2 idle dies", slow_clients, 2, .load = 0.001, .speed = 40,
     .dawdlers = 0.05},
    {"30% slow clients of 2 idle dies", slow_clients, 2, .load = 1e-4, .speed = 40,
     .dawdlers = 0.3},
    {"a die halves at 30%", halves, 4, .load = 0.3},
    {"a die halves at 75%", halves, 4, .load = 0.75},
    {"one of 2 halves at 50%", halves, 2, .load = 0.5},
    {"a die halves under 16 clients", halves, 4, .clients = 16},
    {"a die halves under 64 clients", halves, 4, .clients = 64},
    {"503 at 10%", fails_fast, 4, .load = 0.1, .conduct = ANSWERS_503},
    {"503 at 95%", fails_fast, 4, .load = 0.95, .conduct = ANSWERS_503},
    {"503 under 256 clients", fails_fast, 4, .clients = 256, .conduct = ANSWERS_503},
    {"resets at 85%", fails_fast, 4, .load = 0.85, .conduct = RESETS},
    {"resets under 256 clients", fails_fast, 4, .clients = 256, .conduct = RESETS},
    {"503 beside speeds 1 1 0.5", fails_fast_among_unequal, 4, .load = 0.85},
    {"one of 4 is 5 times faster, at 85%", one_is_faster, 4, .load = 0.85},
    {"one of 2 is 5 times slower, at 85%", one_is_slower, 2, .load = 0.85},
    {"one of 2 is 5 times slower, at 5%", one_is_slower, 2, .load = 0.05},
    {"one of 4 is 5 times slower, under 1 client", one_is_slower, 4, .clients = 1},
    {"one of 2 is 5 times slower, with 2% slow clients", one_is_slower, 2, .load = 0.3,
     .dawdlers = 0.02},
    {"one of 2 is 5 times slower, under 32 clients", one_is_slower, 2, .clients = 32},
    {"one of 4 is 5 times slower, under 32 clients", one_is_slower, 4, .clients = 32},
    {"a die never answers, at 50%", never_answers, 4, .load = 0.5},
    {"a die never answers, at 2%", never_answers, 4, .load = 0.02},
    {"traffic stops", falls_idle, 4, .load = 0.5},
};

static void play(void **state)
{
    const struct scenario *scenario = *state;
    static struct trial trial;
    bool held = true;

    memset(trial.bounds, 0, sizeof(trial.bounds));
    for (trial.seed = 0; trial.seed < SEEDS; trial.seed++) {
        trial.next = 0;
        scenario->play(&trial, scenario);
    }
    for (const struct bound *bound = trial.bounds; bound < trial.bounds + trial.next; bound++) {
        print_message("    %s: %.2f to %.2f (bounds: %g to %g)\n", bound->what, bound->lowest,
                      bound->highest, bound->least, bound->most);
        held &= bound->lowest >= bound->least && bound->highest <= bound->most;
    }
    assert_true(held);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(scenarios)];

    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        tests[i] = (struct CMUnitTest){
            .name = scenarios[i].name, .test_func = play, .initial_state = (void *)&scenarios[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
