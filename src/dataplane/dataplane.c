/* Opening, closing and removing the pinned state. */
#include "dataplane/internal.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "dataplane/options.h"

#define NOTES_PIN "notes"

static uint64_t netns_cookie(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    uint64_t cookie = 0;
    socklen_t size = sizeof(cookie);

    if (fd >= 0) {
        getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size);
        close(fd);
    }
    return cookie;
}

/* The coarse clock advances once a jiffy. */
static uint32_t kernel_hz(void)
{
    struct timespec step;

    clock_getres(CLOCK_MONOTONIC_COARSE, &step);
    return (uint32_t)((1000000000 + step.tv_nsec / 2) / step.tv_nsec);
}

static int make_notes(struct dataplane *dataplane, size_t size, struct error *error)
{
    OPTIONS(bpf_map_create_opts, options);
    options.map_flags = BPF_F_MMAPABLE;
    int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NOTES_PIN, sizeof(uint32_t), size, 1, &options);

    if (fd < 0)
        return error_system(error, fd, "cannot make a BPF map");
    int code = mapping_adopt(&dataplane->notes, fd, error);
    if (code < 0)
        return code;
    struct identity *identity = dataplane->notes.memory;
    if (getrandom(identity, 2 * sizeof(uint64_t), 0) < 0)
        return error_system(error, -errno, "cannot get random numbers");
    identity->seed |= 1;
    /* As a source MAC it is then a group address, which no station sends from. */
    identity->mark |= 1;
    identity->netns = netns_cookie();
    return store_pin(&dataplane->store, fd, NOTES_PIN, error);
}

static int open_notes(struct dataplane *dataplane, size_t size, struct error *error)
{
    int code = mapping_open(&dataplane->notes, &dataplane->store, NOTES_PIN, error);

    dataplane->adopted = code < 0 || dataplane->notes.fd >= 0;
    if (code < 0)
        return code;
    if (!dataplane->adopted)
        return make_notes(dataplane, size, error);
    if (dataplane->notes.size != size)
        return error_set(error, -EPROTO,
                         "%s holds state of an unknown layout; it was left running. dielbd "
                         "--unload removes it",
                         dataplane->store.top);
    if (((struct identity *)dataplane->notes.memory)->netns != netns_cookie())
        return error_set(error, -EXDEV,
                         "%s belongs to another network namespace; give another --pin-dir, or "
                         "remove it with dielbd --unload",
                         dataplane->store.top);
    return 0;
}

static int open_maps(struct dataplane *dataplane, struct error *error)
{
    struct mapping *maps = dataplane->maps;
    uint32_t sizes[2];
    size_t tables = store_list(&dataplane->store, FLOWS_PIN, sizes, COUNT_OF(sizes));
    int code = 0;

    for (size_t i = 0; i < tables && code == 0; i++) {
        char name[32];

        snprintf(name, sizeof(name), FLOWS_PIN "%u", sizes[i]);
        code = mapping_open(&maps[SHARED_FLOWS + i], &dataplane->store, name, error);
    }
    /* Whenever a resize was cut short, the programs on every device know the older table. */
    if (tables == 2 && maps[SHARED_OTHER_FLOWS].id < maps[SHARED_FLOWS].id) {
        struct mapping newer = maps[SHARED_FLOWS];

        maps[SHARED_FLOWS] = maps[SHARED_OTHER_FLOWS];
        maps[SHARED_OTHER_FLOWS] = newer;
    }
    for (int i = SHARED_OTHER_FLOWS + 1; i < SHARED_COUNT && code == 0; i++)
        code = mapping_open(&maps[i], &dataplane->store, shared_map_names[i], error);
    return code;
}

int dataplane_open(const char *pin_dir, struct host *host, size_t notes_size,
                   struct dataplane **opened, struct error *error)
{
    struct dataplane *dataplane = NEW(struct dataplane);

    *dataplane = (struct dataplane){.host = host,
                                    .notes = NO_MAPPING,
                                    .hz = kernel_hz(),
                                    .cpu_slots = libbpf_num_possible_cpus(),
                                    .adopted = true};
    for (int i = 0; i < SHARED_COUNT; i++)
        dataplane->maps[i] = NO_MAPPING;

    int code = store_lock(&dataplane->store, pin_dir, true, error);
    if (code == 0)
        code = store_enter(&dataplane->store, error);
    if (code == 0)
        code = open_notes(dataplane, sizeof(struct identity) + notes_size, error);
    if (code == 0)
        code = open_maps(dataplane, error);
    if (code < 0) {
        dataplane_close(dataplane);
        return code;
    }
    attachments_open(&dataplane->attachments, &dataplane->store, host);
    *opened = dataplane;
    return 0;
}

void dataplane_close(struct dataplane *dataplane)
{
    struct error ignored;

    if (!dataplane)
        return;
    ring_buffer__free(dataplane->traces);
    attachments_close(&dataplane->attachments);
    if (!dataplane->adopted && !dataplane->instance)
        store_remove(&dataplane->store, &ignored);
    instance_free(dataplane->instance);
    for (int i = 0; i < SHARED_COUNT; i++)
        mapping_close(&dataplane->maps[i]);
    mapping_close(&dataplane->notes);
    store_unlock(&dataplane->store);
    draft_free(dataplane->draft);
    free((void *)dataplane->needs.ports);
    free(dataplane);
}

struct unloading {
    struct host *host;
    bool elsewhere;
};

static void detach_layout(const struct store *store, void *context)
{
    struct unloading *unloading = context;
    struct attachments attachments;

    attachments_open(&attachments, store, unloading->host);
    /* Filters are found by device number, and here that number is some other device's. */
    unloading->elsewhere |= attachments_are_elsewhere(&attachments);
    if (!unloading->elsewhere) {
        attachments_keep(&attachments, NULL, 0);
        attachments_remove_lookup(&attachments);
    }
    attachments_close(&attachments);
}

int dataplane_unload(const char *pin_dir, struct host *host, struct error *error)
{
    struct store store;
    int code = store_lock(&store, pin_dir, false, error);

    if (code < 0)
        return code == -ENOENT ? 0 : code;
    struct unloading unloading = {.host = host};
    size_t layouts = store_visit_layouts(&store, detach_layout, &unloading);

    store.made_top = true;
    if (unloading.elsewhere)
        code = error_set(
            error, -EXDEV,
            "%s serves devices of another network namespace; run dielbd --unload there", pin_dir);
    else
        code = store_remove(&store, error);
    store_unlock(&store);
    return code < 0 ? code : layouts > 0;
}

void *dataplane_notes(struct dataplane *dataplane)
{
    return (struct identity *)dataplane->notes.memory + 1;
}

bool dataplane_adopted(const struct dataplane *dataplane)
{
    return dataplane->adopted;
}

enum host_xdp dataplane_attachment(const struct dataplane *dataplane, int ifindex)
{
    const struct attachment *attachment = attachments_find(&dataplane->attachments, ifindex);

    if (!attachment)
        return HOST_XDP_NONE;
    return attachment->native ? HOST_XDP_NATIVE : HOST_XDP_GENERIC;
}
