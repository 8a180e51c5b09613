/* Single values that the daemon writes in place, while packets flow. */
#pragma once

#include "base/cpus.h"
#include "dataplane/dataplane.h"

/* Only for an id that neither a flow nor the plan names. */
void slots_init_endpoint(struct dataplane *dataplane, uint16_t id, const struct endpoint *endpoint,
                         int protocol);
void slots_clear_account(struct dataplane *dataplane, uint16_t account);

/* For what clients dial: a listen address, or a nat target that they reach directly. */
void slots_set_timeouts(struct dataplane *dataplane, uint16_t id, uint32_t idle_ms,
                        uint32_t pending_ms);
void slots_set_down(struct dataplane *dataplane, uint16_t id, bool down);
void slots_set_tunnel_source(struct dataplane *dataplane, uint16_t id,
                             const struct address *source);

/* `weight` is 0 to 65535, and `share_cap` is in parts per 65536. */
void slots_set_weight(struct dataplane *dataplane, uint16_t die, uint32_t weight,
                      uint32_t share_cap);

/* Does not keep `fd`. Gives -EOPNOTSUPP for a socket that must be found by its address. */
int slots_set_listener(struct dataplane *dataplane, uint16_t id, int fd);
bool slots_has_listener(const struct dataplane *dataplane, uint16_t id);
void slots_clear_listener(struct dataplane *dataplane, uint16_t id);
void slots_find_listener_by_address(struct dataplane *dataplane, uint16_t id);
/* `die` is NULL to leave packets where they arrive. `worker` is where the listener's runs. */
int slots_set_steering(struct dataplane *dataplane, uint16_t id, const cpu_set_t *die,
                       const cpu_set_t *worker, struct error *error);

/* Makes a health check's socket take the clients' path to one target or listener. */
struct slots_probe {
    struct endpoint own, peer;
    int protocol;
    enum mode mode;
    uint16_t listen, target;
    int ifindex; /* tunnel: the way out */
};

int slots_set_probe(struct dataplane *dataplane, const struct slots_probe *probe, uint32_t for_ms);
