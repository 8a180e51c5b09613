/*
 * The programs and maps in the kernel. They are pinned, so they outlive the process, and the next
 * one takes them over. A change is prepared, which can fail and be undone, and then committed.
 */
#pragma once

#include "config/config.h"
#include "dataplane/draft.h"
#include "host/link.h"

#define DATAPLANE_DEFAULT_PIN_DIR "/sys/fs/bpf/dielb"

struct dataplane;

struct dataplane_needs {
    uint32_t max_flows;
    uint32_t accounts; /* every id in use is below this */
    uint32_t frontends;
    enum xdp_mode xdp_mode;
    const struct host_port *ports;
    size_t port_count;
    bool delivers; /* a service is in local mode */
    bool unwraps;  /* and has tunnel-from */
    bool one_way;  /* a service is in direct or tunnel mode */
};

/* Locks the folder, and opens what it holds. `notes` are pinned bytes for the caller's own use. */
int dataplane_open(const char *pin_dir, struct host *host, size_t notes_size,
                   struct dataplane **opened, struct error *error);
/* Forwarding goes on. State that was never committed to is removed. Takes NULL too. */
void dataplane_close(struct dataplane *dataplane);
/* Removes programs and state of any layout. Gives 1 if there were any. */
int dataplane_unload(const char *pin_dir, struct host *host, struct error *error);

void *dataplane_notes(struct dataplane *dataplane);
/* Whether an earlier process left programs running. */
bool dataplane_adopted(const struct dataplane *dataplane);

/* Changes nothing that traffic would notice. On success, commit or abandon must follow. */
int dataplane_prepare(struct dataplane *dataplane, const struct dataplane_needs *needs,
                      struct error *error);
void dataplane_abandon(struct dataplane *dataplane);
/* Both take the draft over. Publishing is for changes that need no preparation. */
int dataplane_commit(struct dataplane *dataplane, struct draft *draft, struct error *error);
int dataplane_publish(struct dataplane *dataplane, struct draft *draft, struct error *error);

/* Takes a resize of the flow table a step further. Call it often. Gives 1 when one has ended. */
int dataplane_maintain(struct dataplane *dataplane, struct error *error);
bool dataplane_is_resizing(const struct dataplane *dataplane);
/* HOST_XDP_NONE if the device does not carry our programs. */
enum host_xdp dataplane_attachment(const struct dataplane *dataplane, int ifindex);
