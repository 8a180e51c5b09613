#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "policy/maglev.h"

struct fleet {
    char names[MAX_DIES_PER_SERVICE][8];
    struct maglev_die dies[MAX_DIES_PER_SERVICE];
    uint8_t table[HASH_TABLE_SIZE];
};

/* Weights run from 100 up, over `kinds` steps of 100. */
static void fill(struct fleet *fleet, unsigned count, unsigned kinds)
{
    for (unsigned i = 0; i < count; i++) {
        snprintf(fleet->names[i], sizeof(fleet->names[i]), "%u", i % 1000);
        fleet->dies[i] = (struct maglev_die){fleet->names[i], 100 * (1 + i % kinds)};
    }
    assert_true(maglev_fill(fleet->table, fleet->dies, count));
}

static void expect_split(unsigned count, unsigned kinds, double tolerance)
{
    struct fleet fleet;
    double entries[MAX_DIES_PER_SERVICE] = {0};
    double total = 0;

    fill(&fleet, count, kinds);
    for (size_t i = 0; i < HASH_TABLE_SIZE; i++)
        entries[fleet.table[i]]++;
    for (size_t i = 0; i < count; i++)
        total += fleet.dies[i].weight;
    for (size_t i = 0; i < count; i++)
        assert_true(fabs(entries[i] * total / HASH_TABLE_SIZE / fleet.dies[i].weight - 1) <=
                    tolerance);
}

static void split_follows_the_weights(void **state)
{
    (void)state;
    expect_split(1, 1, 0);
    expect_split(4, 4, 0.001);
    expect_split(100, 1, 0.01);
    expect_split(100, 4, 0.02);
    expect_split(MAX_DIES_PER_SERVICE, 1, 0.02);
}

static double most_moved(unsigned kinds)
{
    struct fleet before;
    struct fleet after;
    double most = 0;

    fill(&before, 100, kinds);
    for (unsigned removed = 0; removed < 100; removed++) {
        double others = 0;
        double moved = 0;

        after = before;
        after.dies[removed].weight = 0;
        maglev_fill(after.table, after.dies, 100);
        for (size_t i = 0; i < HASH_TABLE_SIZE; i++) {
            assert_int_not_equal(after.table[i], removed);
            others += before.table[i] != removed;
            moved += before.table[i] != removed && before.table[i] != after.table[i];
        }
        most = fmax(most, moved / others);
    }
    print_message("removing one of 100 dies moves at most %.2f%% of the rest\n", 100 * most);
    return most;
}

static void removing_a_die_moves_little_else(void **state)
{
    (void)state;
    assert_true(most_moved(1) <= 0.02);
    assert_true(most_moved(4) <= 0.02);
}

static void order_and_scale_do_not_matter(void **state)
{
    struct fleet fleet;
    struct fleet reversed;

    (void)state;
    fill(&fleet, 50, 3);
    for (size_t i = 0; i < 50; i++)
        reversed.dies[49 - i] = (struct maglev_die){fleet.names[i], fleet.dies[i].weight * 64};
    maglev_fill(reversed.table, reversed.dies, 50);
    for (size_t i = 0; i < HASH_TABLE_SIZE; i++)
        assert_int_equal(fleet.table[i], 49 - reversed.table[i]);
}

/* Boxes that run different releases must still agree. */
static void the_table_never_changes(void **state)
{
    struct fleet fleet;
    uint32_t digest = 0;

    (void)state;
    fill(&fleet, 10, 3);
    for (size_t i = 0; i < HASH_TABLE_SIZE; i++)
        digest = digest * 31 + fleet.table[i];
    assert_int_equal(digest, 0xdd210e2d);
}

static void extreme_weights_work(void **state)
{
    uint8_t table[HASH_TABLE_SIZE];

    (void)state;
    assert_false(maglev_fill(table, NULL, 0));
    assert_false(maglev_fill(table, (struct maglev_die[]){{"a", 0}, {"b", 0}}, 2));
    assert_true(
        maglev_fill(table, (struct maglev_die[]){{"a", 0}, {"b", UINT32_MAX}, {"c", 1}}, 3));
    assert_int_equal(table[0], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(split_follows_the_weights),
        cmocka_unit_test(removing_a_die_moves_little_else),
        cmocka_unit_test(order_and_scale_do_not_matter),
        cmocka_unit_test(the_table_never_changes),
        cmocka_unit_test(extreme_weights_work),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
