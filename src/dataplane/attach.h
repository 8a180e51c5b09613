/* Putting the programs on devices, swapping them in one step, and taking them off. */
#pragma once

#include "config/config.h"
#include "dataplane/instance.h"
#include "host/link.h"

struct attachment {
    int ifindex;
    int link;
    bool native;
    bool tentative; /* made by a change that is not yet committed */
};

struct attachments {
    const struct store *store;
    struct host *host;
    struct attachment *items;
    size_t count;
    int lookup; /* the socket-lookup link, or -1 */
    bool lookup_is_tentative;
};

/* Finds what is pinned, and forgets the links whose devices are gone. */
void attachments_open(struct attachments *all, const struct store *store, struct host *host);
void attachments_close(struct attachments *all);
const struct attachment *attachments_find(const struct attachments *all, int ifindex);

/* Does nothing if the device has our programs already. */
int attachments_add(struct attachments *all, const struct host_link *device, enum xdp_mode mode,
                    const struct instance *instance, struct error *error);
void attachments_drop_tentative(struct attachments *all);
/* Detaches from every device but those of `ports`, and makes the rest lasting. */
void attachments_keep(struct attachments *all, const struct host_port *ports, size_t count);
int attachments_swap(struct attachments *all, const struct instance *instance, struct error *error);
/* Socket lookup is a hook of the whole namespace. Both do nothing if it is already so. */
int attachments_add_lookup(struct attachments *all, const struct instance *instance,
                           struct error *error);
void attachments_remove_lookup(struct attachments *all);
/* Whether the devices that carry the programs are all in another network namespace. */
bool attachments_are_elsewhere(const struct attachments *all);
