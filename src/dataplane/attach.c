#include "dataplane/attach.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "dataplane/options.h"
#include "host/filters.h"

/* These names are the same in every layout, so that any release can unload any other. */
#define XDP_PIN "xdp_"
#define QDISC_MARK "clsact_" /* a folder that says that we made the device's clsact */
#define LOOKUP_PIN "lookup"

enum {
    FILTER_PRIORITY = 1,
    FILTER_HANDLE = 0xd1eb0,
    MOST_LINKS = 4 * PORT_SLOTS
};

static int change_qdisc(int ifindex, int (*change)(struct bpf_tc_hook *))
{
    OPTIONS(bpf_tc_hook, both);

    both.ifindex = ifindex;
    both.attach_point = BPF_TC_INGRESS | BPF_TC_EGRESS;
    return change(&both);
}

static int set_filter(int ifindex, enum bpf_tc_attach_point point, int program)
{
    OPTIONS(bpf_tc_hook, hook);
    OPTIONS(bpf_tc_opts, filter);

    hook.ifindex = ifindex;
    hook.attach_point = point;
    filter.handle = FILTER_HANDLE + point;
    filter.priority = FILTER_PRIORITY;
    if (program < 0)
        return bpf_tc_detach(&hook, &filter);
    filter.prog_fd = program;
    filter.flags = BPF_TC_F_REPLACE;
    return bpf_tc_attach(&hook, &filter);
}

static int set_filters(const struct attachments *all, int ifindex, const struct instance *instance)
{
    int code = change_qdisc(ifindex, bpf_tc_hook_create);

    if (code == 0)
        mkdir(store_path(all->store, QDISC_MARK "%d", ifindex).text, 0700);
    else if (code != -EEXIST)
        return code;
    code = set_filter(ifindex, BPF_TC_INGRESS, instance->hooks[HOOK_INGRESS]);
    return code < 0 ? code : set_filter(ifindex, BPF_TC_EGRESS, instance->hooks[HOOK_EGRESS]);
}

/* The id of the program on the device, or 0 if the device is gone. */
static uint32_t program_of(const struct attachment *attachment)
{
    struct bpf_link_info info = {0};
    uint32_t size = sizeof(info);

    bpf_obj_get_info_by_fd(attachment->link, &info, &size);
    return info.xdp.ifindex == (uint32_t)attachment->ifindex ? info.prog_id : 0;
}

static bool is_alive(const struct attachment *attachment)
{
    return program_of(attachment) != 0;
}

bool attachments_are_elsewhere(const struct attachments *all)
{
    for (size_t i = 0; i < all->count; i++) {
        struct host_link device = {0};

        host_link_by_index(all->host, all->items[i].ifindex, &device);
        if (device.xdp_program == program_of(&all->items[i]))
            return false;
    }
    return all->count > 0;
}

static void remove_at(struct attachments *all, size_t index)
{
    struct attachment gone = all->items[index];
    struct store_path mark = store_path(all->store, QDISC_MARK "%d", gone.ifindex);

    if (is_alive(&gone)) {
        set_filter(gone.ifindex, BPF_TC_INGRESS, -1);
        set_filter(gone.ifindex, BPF_TC_EGRESS, -1);
        if (access(mark.text, F_OK) == 0 && !host_has_tc_filters(all->host, gone.ifindex))
            change_qdisc(gone.ifindex, bpf_tc_hook_destroy);
    }
    rmdir(mark.text);
    bpf_link_detach(gone.link);
    unlink(store_path(all->store, XDP_PIN "%d", gone.ifindex).text);
    close(gone.link);
    all->items[index] = all->items[--all->count];
}

static void forget_dead(struct attachments *all)
{
    for (size_t i = all->count; i-- > 0;) {
        if (!is_alive(&all->items[i]))
            remove_at(all, i);
    }
}

void attachments_open(struct attachments *all, const struct store *store, struct host *host)
{
    uint32_t ifindexes[MOST_LINKS];
    size_t count = store_list(store, XDP_PIN, ifindexes, COUNT_OF(ifindexes));

    *all = (struct attachments){.store = store,
                                .host = host,
                                .items = NEW_ARRAY(struct attachment, MOST_LINKS + PORT_SLOTS),
                                .lookup = bpf_obj_get(store_path(store, LOOKUP_PIN).text)};
    for (size_t i = 0; i < count; i++) {
        int link = bpf_obj_get(store_path(store, XDP_PIN "%u", ifindexes[i]).text);
        struct host_link device = {0};

        host_link_by_index(host, (int)ifindexes[i], &device);
        if (link >= 0)
            all->items[all->count++] =
                (struct attachment){(int)ifindexes[i], link, device.xdp == HOST_XDP_NATIVE, false};
    }
    forget_dead(all);
}

void attachments_close(struct attachments *all)
{
    for (size_t i = 0; i < all->count; i++)
        close(all->items[i].link);
    if (all->items && all->lookup >= 0)
        close(all->lookup);
    free(all->items);
    *all = (struct attachments){0};
}

const struct attachment *attachments_find(const struct attachments *all, int ifindex)
{
    for (size_t i = 0; i < all->count; i++) {
        if (all->items[i].ifindex == ifindex)
            return &all->items[i];
    }
    return NULL;
}

static int link_xdp(const struct instance *instance, int ifindex, bool native)
{
    OPTIONS(bpf_link_create_opts, options);

    options.flags = native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
    return bpf_link_create(instance->hooks[HOOK_XDP], ifindex, BPF_XDP, &options);
}

static int check_mode(const struct attachment *attachment, const char *device, enum xdp_mode mode,
                      struct error *error)
{
    if (mode == XDP_MODE_AUTO || attachment->native == (mode == XDP_MODE_NATIVE))
        return 0;
    return error_set(error, -EBUSY,
                     "%s runs XDP in %s mode, and the kernel can't change that without a gap; to "
                     "change xdp-mode, stop dielbd and run dielbd --unload",
                     device, attachment->native ? "native" : "generic");
}

int attachments_add(struct attachments *all, const struct host_link *device, enum xdp_mode mode,
                    const struct instance *instance, struct error *error)
{
    const struct attachment *existing = attachments_find(all, device->ifindex);

    if (existing && is_alive(existing))
        return check_mode(existing, device->name, mode, error);
    forget_dead(all);
    if (device->xdp != HOST_XDP_NONE)
        return error_set(error, -EBUSY,
                         "%s already has another XDP program (id %u); remove that one first",
                         device->name, device->xdp_program);
    bool native = mode != XDP_MODE_GENERIC;
    int link = link_xdp(instance, device->ifindex, native);

    if (link < 0 && mode == XDP_MODE_AUTO) {
        native = false;
        link = link_xdp(instance, device->ifindex, native);
    }
    if (link < 0)
        return error_system(error, link, "cannot attach XDP to %s in %s mode%s", device->name,
                            native ? "native" : "generic",
                            native ? " (xdp-mode: auto falls back to generic)" : "");
    all->items[all->count++] = (struct attachment){device->ifindex, link, native, true};

    int code = bpf_obj_pin(link, store_path(all->store, XDP_PIN "%d", device->ifindex).text);
    if (code == 0)
        code = set_filters(all, device->ifindex, instance);
    if (code == 0)
        return 0;
    remove_at(all, all->count - 1);
    return error_system(error, code, "cannot add tc filters of priority %d to %s", FILTER_PRIORITY,
                        device->name);
}

void attachments_drop_tentative(struct attachments *all)
{
    for (size_t i = all->count; i-- > 0;) {
        if (all->items[i].tentative)
            remove_at(all, i);
    }
    if (all->lookup_is_tentative)
        attachments_remove_lookup(all);
}

void attachments_keep(struct attachments *all, const struct host_port *ports, size_t count)
{
    for (size_t i = 0; i < all->count; i++) {
        all->items[i].tentative = true;
        for (size_t j = 0; j < count; j++) {
            if (ports[j].link.ifindex == all->items[i].ifindex)
                all->items[i].tentative = false;
        }
    }
    all->lookup_is_tentative = false;
    attachments_drop_tentative(all);
}

int attachments_swap(struct attachments *all, const struct instance *instance, struct error *error)
{
    int failure = 0;

    forget_dead(all);
    for (size_t i = 0; i < all->count; i++) {
        const struct attachment *attachment = &all->items[i];
        int code = set_filters(all, attachment->ifindex, instance);

        code = bpf_link_update(attachment->link, instance->hooks[HOOK_XDP], NULL) ?: code;
        if (code < 0)
            failure = error_system(error, code, "cannot replace the programs of device %d",
                                   attachment->ifindex);
    }
    int code =
        all->lookup < 0 ? 0 : bpf_link_update(all->lookup, instance->hooks[HOOK_LOOKUP], NULL);
    return code < 0 ? error_system(error, code, "cannot replace the lookup program") : failure;
}

void attachments_remove_lookup(struct attachments *all)
{
    all->lookup_is_tentative = false;
    if (all->lookup < 0)
        return;
    /* The pin first: a link that is pinned but detached could never be given a program again. */
    unlink(store_path(all->store, LOOKUP_PIN).text);
    bpf_link_detach(all->lookup);
    close(all->lookup);
    all->lookup = -1;
}

int attachments_add_lookup(struct attachments *all, const struct instance *instance,
                           struct error *error)
{
    if (all->lookup >= 0)
        return 0;
    int netns = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (netns < 0)
        return error_system(error, -errno, "cannot open the network namespace");
    all->lookup = bpf_link_create(instance->hooks[HOOK_LOOKUP], netns, BPF_SK_LOOKUP, NULL);
    close(netns);
    if (all->lookup < 0)
        return error_system(error, all->lookup, "cannot attach the socket lookup program");
    all->lookup_is_tentative = true;
    return store_pin(all->store, all->lookup, LOOKUP_PIN, error);
}
