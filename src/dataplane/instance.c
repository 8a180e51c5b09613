#include "dataplane/instance.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "dataplane/options.h"
#include "dielb/load.h"
#include "dielb/state.h"
/* After the types that it names. */
#include "dielb.skel.h"

const char *const shared_map_names[SHARED_COUNT] = {SHARED_MAPS(DIELB_AS_NAME)};

/* Failures are reported once, in our own words. The variable brings the verifier's log back. */
static int print_if_asked(enum libbpf_print_level level, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
static int print_if_asked(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN && getenv("DIELB_DEBUG") ? vfprintf(stderr, format, arguments) : 0;
}

static struct bpf_map *shared_map(const struct programs *programs, enum shared_map which)
{
    char section[32];

    snprintf(section, sizeof(section), ".data.%s", shared_map_names[which]);
    return bpf_object__find_map_by_name(programs->obj, shared_map_names[which])
               ?: bpf_object__find_map_by_name(programs->obj, section);
}

static int reuse(struct bpf_map *map, int fd, struct error *error)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);

    if (bpf_obj_get_info_by_fd(fd, &info, &size) != 0 || info.type != bpf_map__type(map) ||
        info.key_size != bpf_map__key_size(map) || info.value_size != bpf_map__value_size(map))
        return error_set(error, -EPROTO,
                         "the pinned map %s has an unknown layout; it was left running. "
                         "dielbd --unload removes it",
                         bpf_map__name(map));
    int code = bpf_map__reuse_fd(map, fd);
    return code < 0 ? error_system(error, code, "cannot reuse %s", bpf_map__name(map)) : 0;
}

static int adopt(struct mapping *mapping, const struct bpf_map *map, struct error *error)
{
    return mapping_adopt(mapping, fcntl(bpf_map__fd(map), F_DUPFD_CLOEXEC, 0), error);
}

static int load(struct programs *programs, struct mapping shared[SHARED_COUNT], struct error *error)
{
    struct bpf_map *maps[SHARED_COUNT];
    int code = 0;

    /* Reuse gives a map its pinned name, so all are found first. */
    for (int i = 0; i < SHARED_COUNT; i++)
        maps[i] = shared_map(programs, i);
    for (int i = 0; i < SHARED_COUNT && code == 0; i++) {
        if (shared[i].fd >= 0)
            code = reuse(maps[i], shared[i].fd, error);
        else if (shared[i].entries)
            bpf_map__set_max_entries(maps[i], shared[i].entries);
    }
    if (code < 0)
        return code;
    code = programs__load(programs);
    if (code == -ENOMEM)
        return error_set(error, code, "there is not enough memory for the maps; lower max-flows");
    if (code < 0)
        return error_system(error, code,
                            "the kernel refused the programs (Linux 6.1 or later is needed; "
                            "DIELB_DEBUG=1 shows why)");
    for (int i = 0; i < SHARED_COUNT && code == 0; i++) {
        if (shared[i].fd < 0 && (i != SHARED_OTHER_FLOWS || shared[i].entries))
            code = adopt(&shared[i], maps[i], error);
    }
    return code;
}

static void choose_shortcuts(struct programs *programs, bool vlans)
{
    bpf_program__set_autoload(programs->progs.dielb_xdp, !vlans);
    bpf_program__set_autoload(programs->progs.dielb_stepping, !vlans);
    bpf_program__set_autoload(programs->progs.dielb_xdp_vlan, vlans);
}

static int first_way(const struct programs *programs)
{
    return bpf_program__fd(programs->rodata->settings.vlans ? programs->progs.dielb_xdp_vlan
                                                            : programs->progs.dielb_xdp);
}

static int join_ways(const struct programs *programs, struct error *error)
{
    int ways[] = {[WAY_FIRST] = first_way(programs),
                  [WAY_STEPPING] = bpf_program__fd(programs->progs.dielb_stepping),
                  [WAY_UNWRAPPING] = bpf_program__fd(programs->progs.dielb_unwrapping),
                  [WAY_LONG] = bpf_program__fd(programs->progs.dielb_long_way)};
    int code = 0;

    for (uint32_t i = 0; i < WAY_COUNT && code == 0; i++) {
        if (ways[i] >= 0)
            code = bpf_map_update_elem(bpf_map__fd(programs->maps.ways), &i, &ways[i], BPF_ANY);
    }
    return code < 0 ? error_system(error, code, "cannot join the XDP programs") : 0;
}

static void take_handles(struct instance *instance)
{
    struct programs *programs = instance->programs;

    instance->hooks[HOOK_XDP] = first_way(programs);
    instance->hooks[HOOK_INGRESS] = bpf_program__fd(programs->progs.dielb_ingress);
    instance->hooks[HOOK_EGRESS] = bpf_program__fd(programs->progs.dielb_egress);
    instance->hooks[HOOK_LOOKUP] = bpf_program__fd(programs->progs.dielb_lookup);
    instance->hooks[HOOK_STEERED] = bpf_program__fd(programs->progs.dielb_steered);
    instance->filters = bpf_map__fd(programs->maps.filters);
    instance->ways = bpf_map__fd(programs->maps.ways);
    instance->plans = programs->bss->plans;
    instance->active_plan = &programs->bss->active_plan;
    instance->gateway_clients = &programs->bss->gateway_clients;
}

int instance_load(const struct settings *settings, uint32_t hash_tables,
                  struct mapping shared[SHARED_COUNT], struct instance **loaded,
                  struct error *error)
{
    libbpf_set_print(print_if_asked);
    struct programs *programs = programs__open();

    if (!programs)
        return error_system(error, -errno, "cannot open the embedded programs");
    struct instance *instance = NEW(struct instance);
    *instance = (struct instance){.programs = programs,
                                  .settings = *settings,
                                  .hash_tables = NO_MAPPING,
                                  .neighbours = NO_MAPPING,
                                  .table_contents = NEW_ARRAY(uint64_t, hash_tables)};
    programs->rodata->settings = *settings;
    choose_shortcuts(programs, settings->vlans);
    bpf_map__set_max_entries(programs->maps.hash_tables, hash_tables);
    bpf_map__set_value_size(programs->maps.counters, shared[SHARED_COUNTERS].value_size);
    bpf_map__set_max_entries(programs->maps.cpu_states, libbpf_num_possible_cpus());

    int code = load(programs, shared, error);
    if (code == 0)
        code = join_ways(programs, error);
    if (code == 0)
        code = adopt(&instance->hash_tables, programs->maps.hash_tables, error);
    if (code == 0)
        code = adopt(&instance->neighbours, programs->maps.neighbours, error);
    if (code < 0) {
        instance_free(instance);
        return code;
    }
    take_handles(instance);
    *loaded = instance;
    return 0;
}

void instance_free(struct instance *instance)
{
    if (!instance)
        return;
    mapping_close(&instance->hash_tables);
    mapping_close(&instance->neighbours);
    programs__destroy(instance->programs);
    free(instance->table_contents);
    free(instance);
}

int instance_start_sweeper(const struct instance *instance, struct error *error)
{
    uint8_t frame[ETH_ZLEN] = {0};
    OPTIONS(bpf_test_run_opts, run);

    run.data_in = frame;
    run.data_size_in = sizeof(frame);
    int code = bpf_prog_test_run_opts(bpf_program__fd(instance->programs->progs.dielb_sweep), &run);

    if (code == 0 && run.retval != XDP_PASS)
        code = -EINVAL;
    return code < 0 ? error_system(error, code, "cannot start the timer that expires flows") : 0;
}

void instance_wait_for_packets(void)
{
    enum {
        FAR_LONGER_THAN_A_PACKET_US = 50000
    };

    /* This waits for an RCU grace period. Kernels with nohz_full CPUs refuse it. */
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) != 0)
        usleep(FAR_LONGER_THAN_A_PACKET_US);
}
