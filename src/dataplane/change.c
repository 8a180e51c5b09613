/*
 * Preparing and committing changes. Devices get new programs one after another, and the daemon may
 * die in between, so each instance must work beside the one before. A resize takes three:
 * one that also looks in the new table, one that inserts there and empties the old, and one that
 * has only the new.
 */
#include "dataplane/internal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "dataplane/publish.h"
#include "dataplane/routes.h"
#include "dataplane/sizing.h"

enum {
    MOST_UNFINISHED_SWAPS = 1024
};

static void begin_change(struct dataplane *dataplane, const struct dataplane_needs *needs)
{
    struct change *change = &dataplane->change;
    struct host_port *ports = NEW_ARRAY(struct host_port, needs->port_count);

    for (size_t i = 0; i < needs->port_count; i++)
        ports[i] = needs->ports[i];
    *change = (struct change){.needs = *needs};
    change->needs.ports = ports;
    memcpy(change->maps, dataplane->maps, sizeof(change->maps));
}

static bool holds(const struct mapping maps[SHARED_COUNT], int fd)
{
    for (int i = 0; i < SHARED_COUNT; i++) {
        if (maps[i].fd == fd)
            return true;
    }
    return false;
}

static int load_if_needed(struct dataplane *dataplane, bool empties_other, struct error *error)
{
    struct change *change = &dataplane->change;
    const struct instance *in_use = dataplane->instance;
    struct settings settings = sizing_settings(dataplane, empties_other);
    /* The plan in use and the next one may have no table in common. */
    uint32_t tables = 2 * change->needs.frontends;

    if (in_use && memcmp(&in_use->settings, &settings, sizeof(settings)) == 0 &&
        in_use->hash_tables.entries >= tables && change->maps[SHARED_COUNTERS].fd >= 0)
        return 0;
    return instance_load(&settings, sizing_hash_tables(tables), change->maps, &change->instance,
                         error);
}

static const struct instance *next_instance(const struct dataplane *dataplane)
{
    return dataplane->change.instance ? dataplane->change.instance : dataplane->instance;
}

int dataplane_prepare(struct dataplane *dataplane, const struct dataplane_needs *needs,
                      struct error *error)
{
    if (needs->port_count > PORT_SLOTS)
        return error_set(error, -E2BIG, "the interfaces have %zu ports; at most %d are supported",
                         needs->port_count, PORT_SLOTS);
    begin_change(dataplane, needs);
    sizing_choose_maps(dataplane);
    bool emptying = dataplane->instance && dataplane->instance->settings.empties_other;
    int code = load_if_needed(dataplane, emptying, error);

    for (size_t i = 0; i < needs->port_count && code == 0; i++)
        code = attachments_add(&dataplane->attachments, &needs->ports[i].link, needs->xdp_mode,
                               next_instance(dataplane), error);
    if (code == 0 && needs->delivers)
        code = attachments_add_lookup(&dataplane->attachments, next_instance(dataplane), error);
    if (code < 0) {
        dataplane_abandon(dataplane);
        return code;
    }
    /* The caller fills these before it commits. */
    for (int i = SHARED_OTHER_FLOWS + 1; i < SHARED_COUNT; i++) {
        if (dataplane->maps[i].fd < 0) {
            dataplane->maps[i] = dataplane->change.maps[i];
            code = store_pin(&dataplane->store, dataplane->maps[i].fd, shared_map_names[i], error)
                       ?: code;
        }
    }
    if (code < 0)
        dataplane_abandon(dataplane);
    return code;
}

void dataplane_abandon(struct dataplane *dataplane)
{
    struct change *change = &dataplane->change;

    attachments_drop_tentative(&dataplane->attachments);
    instance_free(change->instance);
    for (int i = 0; i < SHARED_COUNT; i++) {
        if (!holds(dataplane->maps, change->maps[i].fd))
            mapping_close(&change->maps[i]);
    }
    free((void *)change->needs.ports);
    *change = (struct change){0};
}

static void carry_counters(const struct dataplane *dataplane)
{
    counters_carry(&dataplane->maps[SHARED_COUNTERS], &dataplane->change.maps[SHARED_COUNTERS]);
}

static struct store_path table_name(const struct mapping *table)
{
    struct store_path name;

    snprintf(name.text, sizeof(name.text), FLOWS_PIN "%u", sizing_home_buckets(table));
    return name;
}

/* Each instance that a device may still run keeps its `ways` pinned, under a rising number. */
#define WAYS_PIN "ways_"

static uint32_t newest_ways(const struct store *store, bool remove_others)
{
    uint32_t numbers[MOST_UNFINISHED_SWAPS];
    size_t count = store_list(store, WAYS_PIN, numbers, COUNT_OF(numbers));
    uint32_t newest = 0;

    for (size_t i = 0; i < count; i++)
        newest = MAX(newest, numbers[i]);
    for (size_t i = 0; remove_others && i < count; i++) {
        if (numbers[i] != newest)
            unlink(store_path(store, WAYS_PIN "%u", numbers[i]).text);
    }
    return newest;
}

static int pin_ways(const struct dataplane *dataplane, struct error *error)
{
    char name[32];

    if (!dataplane->change.instance)
        return 0;
    snprintf(name, sizeof(name), WAYS_PIN "%u", newest_ways(&dataplane->store, false) + 1);
    return store_pin(&dataplane->store, dataplane->change.instance->ways, name, error);
}

static int pin_new_maps(struct dataplane *dataplane, struct error *error)
{
    const struct mapping *maps = dataplane->change.maps;
    int code = pin_ways(dataplane, error);

    for (int i = 0; i < SHARED_COUNT && code == 0; i++) {
        if (maps[i].fd >= 0 && !holds(dataplane->maps, maps[i].fd))
            code = store_pin(
                &dataplane->store, maps[i].fd,
                i <= SHARED_OTHER_FLOWS ? table_name(&maps[i]).text : shared_map_names[i], error);
    }
    return code;
}

/* Before any device forgets a table, so that the older of two pinned ones is known to them all. */
static void unpin_emptied_table(const struct dataplane *dataplane)
{
    const struct mapping *table = &dataplane->maps[SHARED_OTHER_FLOWS];

    if (table->fd >= 0 && !holds(dataplane->change.maps, table->fd))
        unlink(store_path(&dataplane->store, "%s", table_name(table).text).text);
}

static void release_old_maps(struct dataplane *dataplane)
{
    for (int i = 0; i < SHARED_COUNT; i++) {
        if (!holds(dataplane->change.maps, dataplane->maps[i].fd))
            mapping_close(&dataplane->maps[i]);
    }
    memcpy(dataplane->maps, dataplane->change.maps, sizeof(dataplane->maps));
}

/* A search can miss a flow that moves against the order in which it looks at the tables. */
static int stop_moving_flows(const struct dataplane *dataplane, struct error *error)
{
    const struct instance *next = dataplane->change.instance;

    if (!next || next->settings.empties_other)
        return 0;
    int code = instance_start_sweeper(next, error);
    if (code == 0 && next->settings.other_buckets)
        instance_wait_for_packets();
    return code;
}

static int take_over(struct dataplane *dataplane, struct error *error)
{
    struct instance *next = dataplane->change.instance;
    struct sweep_status *status = dataplane_memory(dataplane, SHARED_SWEEP_STATUS);

    unpin_emptied_table(dataplane);
    int code = attachments_swap(&dataplane->attachments, next, error);

    if (dataplane->instance || dataplane->adopted)
        instance_wait_for_packets();
    newest_ways(&dataplane->store, code == 0);
    carry_counters(dataplane);
    status->move_cursor = status->move_left = status->emptied_buckets = 0;
    if (next->settings.empties_other)
        code = instance_start_sweeper(next, error) ?: code;
    instance_free(dataplane->instance);
    dataplane->instance = next;
    release_old_maps(dataplane);
    return code;
}

static int publish_draft(struct dataplane *dataplane, struct instance *instance,
                         const struct draft *draft, struct error *error)
{
    int code = publish(instance, draft, &dataplane->devices,
                       dataplane_memory(dataplane, SHARED_ENDPOINTS), error);

    /* Routes hold copies of what the plan and the endpoints say. */
    routes_end_period(dataplane);
    return code;
}

static int finish_change(struct dataplane *dataplane, struct error *error)
{
    struct change *change = &dataplane->change;

    dataplane_describe_devices(dataplane, &change->needs);
    int code =
        publish_draft(dataplane, change->instance ?: dataplane->instance, dataplane->draft, error);
    if (code == 0) {
        carry_counters(dataplane);
        code = pin_new_maps(dataplane, error) ?: stop_moving_flows(dataplane, error);
    }
    if (code < 0) {
        dataplane_abandon(dataplane);
        return code;
    }
    attachments_keep(&dataplane->attachments, change->needs.ports, change->needs.port_count);
    if (change->instance)
        code = take_over(dataplane, error);
    if (!change->needs.delivers)
        attachments_remove_lookup(&dataplane->attachments);
    free((void *)dataplane->needs.ports);
    dataplane->needs = change->needs;
    *change = (struct change){0};
    return code;
}

static void keep_draft(struct dataplane *dataplane, struct draft *draft)
{
    draft_free(dataplane->draft);
    dataplane->draft = draft;
}

int dataplane_commit(struct dataplane *dataplane, struct draft *draft, struct error *error)
{
    keep_draft(dataplane, draft);
    return finish_change(dataplane, error);
}

int dataplane_publish(struct dataplane *dataplane, struct draft *draft, struct error *error)
{
    int code = 0;

    if (!draft_equal(draft, dataplane->draft))
        code = publish_draft(dataplane, dataplane->instance, draft, error);
    if (code < 0)
        draft_free(draft);
    else
        keep_draft(dataplane, draft);
    return code;
}

bool dataplane_is_resizing(const struct dataplane *dataplane)
{
    return dataplane->maps[SHARED_OTHER_FLOWS].fd >= 0 ||
           dataplane->maps[SHARED_FLOWS].entries !=
               sizing_table_entries(dataplane->needs.max_flows);
}

/* If neither table has the size that is wanted, the flows first gather in the larger. */
static bool prefers_other_table(const struct dataplane *dataplane)
{
    uint32_t wanted = sizing_table_entries(dataplane->needs.max_flows);
    uint32_t own = dataplane->maps[SHARED_FLOWS].entries;
    uint32_t other = dataplane->maps[SHARED_OTHER_FLOWS].entries;

    return other == wanted || (own != wanted && other > own);
}

int dataplane_maintain(struct dataplane *dataplane, struct error *error)
{
    const struct sweep_status *status = dataplane_memory(dataplane, SHARED_SWEEP_STATUS);
    const struct settings *settings = &dataplane->instance->settings;
    struct mapping *maps = dataplane->change.maps;
    bool has_two = dataplane->maps[SHARED_OTHER_FLOWS].fd >= 0;
    bool turn_round = prefers_other_table(dataplane);
    bool emptied = settings->empties_other && status->emptied_buckets == settings->other_buckets;

    if (!dataplane_is_resizing(dataplane) || (settings->empties_other && !emptied && !turn_round))
        return 0;
    begin_change(dataplane, &dataplane->needs);
    if (turn_round) {
        maps[SHARED_FLOWS] = dataplane->maps[SHARED_OTHER_FLOWS];
        maps[SHARED_OTHER_FLOWS] = dataplane->maps[SHARED_FLOWS];
    } else if (emptied) {
        maps[SHARED_OTHER_FLOWS] = NO_MAPPING;
    } else if (!has_two) {
        sizing_choose_maps(dataplane);
    }
    /* Flows that were moving one way pause for a step before they move the other. */
    int code = load_if_needed(dataplane, has_two && !settings->empties_other, error);
    if (code < 0) {
        dataplane_abandon(dataplane);
        return code;
    }
    return finish_change(dataplane, error) ?: !dataplane_is_resizing(dataplane);
}
