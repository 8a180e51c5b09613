#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "scratch.h"
#include "topology/sysfs.h"
#include "topology/tuning.h"

static struct topology *load(const char *input)
{
    struct topology *topology;
    struct error error;

    assert_int_equal(topology_load(input, DIE_UNIT_CACHE, &topology, &error), 0);
    return topology;
}

static void interrupt_names_give_queues(void **state)
{
    static const struct {
        const char *name;
        int queue;
    } cases[] = {
        {"eth0-TxRx-12", 12},
        {"ice-enp1s0f0-TxRx-3", 3},
        {"virtio1-output.7", 7},
        {"mlx5_comp5@pci:0000:3b:00.1", 5},
        {"gve-ntfy-blk9@pci:0000:00:04.0", 9},
        {"mlx5_async0@pci:0000:3b:00.1", -1},
        {"i40e-0000:01:00.0:fdir-TxRx-0", -1},
        {"virtio1-config", -1},
        {"enp1s0f1", -1},
        {"7", -1},
        {"", -1},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(nic_queue_of_irq(cases[i].name), cases[i].queue);
}

static struct nic nic_on(int node, unsigned queues)
{
    struct nic nic = {.queues = queues, .tx_queues = queues};

    CPU_SET(node, &nic.place.nodes);
    return nic;
}

/* `expected` has a digit for each queue's die. */
static void assert_dies(const char *input, const struct nic *nics, size_t count,
                        const char *expected)
{
    struct topology *topology = load(input);
    struct plan plan = plan_make(topology, nics, count);
    char dies[32] = "";

    for (size_t i = 0; i < plan.count; i++)
        dies[i] = (char)('0' + plan.settings[i].die);
    assert_string_equal(dies, expected);
    free(plan.settings);
    topology_free(topology);
}

static void dies_get_the_nearest_nics_or_queues(void **state)
{
    const char *two = "numa:2 pu:4", *four = "numa:2 l3:2 core:2 pu:1";

    (void)state;
    assert_dies(two, (struct nic[]){nic_on(1, 2), nic_on(0, 2)}, 2, "1100");
    assert_dies(two, (struct nic[]){nic_on(0, 2), nic_on(0, 2)}, 2, "0011");
    assert_dies(two, (struct nic[]){nic_on(1, 2), nic_on(1, 2), nic_on(0, 2)}, 3, "111100");
    assert_dies(four, (struct nic[]){nic_on(1, 4), nic_on(0, 4)}, 2, "23230101");
    assert_dies(four, (struct nic[]){nic_on(1, 6)}, 1, "230123");
    assert_dies(four, (struct nic[]){nic_on(1, 2)}, 1, "23");
}

/* For any numbers of NICs and queues: a queue stays in its die, and each CPU of a die has one. */
static void transmit_queues_cover_their_dies(void **state)
{
    struct topology *topology = load("numa:2 l3:2 core:3 pu:1");

    (void)state;
    for (unsigned shape = 0; shape < 6 * 16; shape++) {
        size_t count = 1 + shape % 6;
        struct nic nics[6];
        cpu_set_t covered = {0};

        for (size_t i = 0; i < count; i++)
            nics[i] = nic_on((int)(i % 2), 4 + shape / 6);
        struct plan plan = plan_make(topology, nics, count);
        assert_int_equal(plan.count, count * nics[0].queues);
        for (const struct plan_setting *s = plan.settings; s < plan.settings + plan.count; s++) {
            assert_ptr_equal(topology_die_of(topology, &s->cpus), &topology->dies[s->die]);
            CPU_OR(&covered, &covered, &s->cpus);
        }
        assert_int_equal(CPU_COUNT(&covered), 12);
        free(plan.settings);
    }
    topology_free(topology);
}

/* A folder that stands for a machine with 80 CPUs, and a two-queue NIC on node 1. */
struct machine {
    char root[32];
    struct topology *topology;
    struct nic nic;
    struct plan plan;
};

#define IRQ_41 "proc/irq/41/smp_affinity"
#define IRQ_42 "proc/irq/42/smp_affinity"
#define XPS_0 "sys/class/net/eth0/queues/tx-0/xps_cpus"

static void assert_holds(const struct machine *machine, const char *name, const char *text)
{
    struct sysfs_line line;

    assert_int_equal(sysfs_read(sysfs_path("%s/%s", machine->root, name).text, &line), 0);
    assert_string_equal(line.text, text);
}

static int make_machine(void **state)
{
    static const char *const files[][2] = {
        {"run/other", ""},
        {"sys/class/net/eth0/device/numa_node", "1"},
        {"sys/class/net/eth0/device/msi_irqs/40", "msix"},
        {"sys/class/net/eth0/device/msi_irqs/41", "msix"},
        {"sys/class/net/eth0/device/msi_irqs/42", "msix"},
        {"sys/kernel/irq/40/actions", "eth0"},
        {"sys/kernel/irq/41/actions", "eth0-TxRx-0"},
        {"sys/kernel/irq/42/actions", "eth0-TxRx-1"},
        {IRQ_41, "00008000,00000000,00000005"},
        {IRQ_42, "00000002"},
        {XPS_0, "00000000"},
        {"sys/class/net/eth0/queues/tx-1/xps_cpus", "0000,000000ff,ffffffff"},
    };
    struct machine *machine = *state = NEW(struct machine);
    struct error error;

    snprintf(machine->root, sizeof(machine->root), "/tmp/dielb-tuning-XXXXXX");
    assert_non_null(mkdtemp(machine->root));
    for (size_t i = 0; i < COUNT_OF(files); i++)
        scratch_put(machine->root, files[i][0], files[i][1]);
    machine->topology = load("numa:2 pu:40");
    assert_int_equal(nic_read(machine->root, "eth0", &machine->nic, &error), 0);
    machine->plan = plan_make(machine->topology, &machine->nic, 1);
    return 0;
}

static int remove_machine(void **state)
{
    struct machine *machine = *state;
    int result = scratch_remove(machine->root);

    free(machine->plan.settings);
    free(machine->nic.irqs);
    topology_free(machine->topology);
    free(machine);
    return result;
}

static void revert_restores_what_the_first_apply_found(void **state)
{
    const struct machine *machine = *state;
    struct error error;
    unsigned changed;

    assert_int_equal(tuning_apply(machine->root, &machine->plan, &changed, &error), 0);
    assert_int_equal(changed, 3);
    assert_holds(machine, IRQ_41, "00000100,00000000");
    assert_holds(machine, IRQ_42, "00000001");
    assert_holds(machine, XPS_0, "0000ffff,ffffff00,00000000");

    scratch_put(machine->root, IRQ_41, "8");
    assert_int_equal(tuning_apply(machine->root, &machine->plan, &changed, &error), 0);
    assert_int_equal(changed, 1);

    assert_int_equal(tuning_revert(machine->root, &changed, &error), 0);
    assert_holds(machine, IRQ_41, "00008000,00000000,00000005");
    assert_holds(machine, IRQ_42, "00000002");
    assert_holds(machine, XPS_0, "00000000");

    scratch_put(machine->root, IRQ_41, "8");
    assert_int_equal(tuning_revert(machine->root, &changed, &error), 0);
    assert_int_equal(changed, 0);
}

static void one_failure_stops_neither_the_rest_nor_a_revert(void **state)
{
    const struct machine *machine = *state;
    struct error error;
    unsigned changed;

    unlink(sysfs_path("%s/" IRQ_41, machine->root).text);
    assert_int_equal(tuning_apply(machine->root, &machine->plan, &changed, &error), -ENOENT);
    assert_non_null(strstr(error.text, IRQ_41));
    assert_int_equal(changed, 2);

    unlink(sysfs_path("%s/" XPS_0, machine->root).text);
    assert_int_equal(tuning_revert(machine->root, &changed, &error), 0);
    assert_holds(machine, IRQ_42, "00000002");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interrupt_names_give_queues),
        cmocka_unit_test(dies_get_the_nearest_nics_or_queues),
        cmocka_unit_test(transmit_queues_cover_their_dies),
        cmocka_unit_test_setup_teardown(revert_restores_what_the_first_apply_found, make_machine,
                                        remove_machine),
        cmocka_unit_test_setup_teardown(one_failure_stops_neither_the_rest_nor_a_revert,
                                        make_machine, remove_machine),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
