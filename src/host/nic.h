/* What a device's driver says through ethtool. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "host/host.h"

/* Whatever the driver does not report is false, 0 or "". */
struct host_nic {
    char driver[32];
    bool tx_checksum, gro, lro, strips_vlan, inserts_vlan;
    unsigned rx_queues;  /* in use, combined channels included */
    unsigned max_queues; /* the most receive queues that it can have */
};

struct host_nic_counter {
    char name[33];
    uint64_t value;
};

struct host_nic host_nic(struct host *host, const char *device);
/* What `ethtool -S` shows; returns how many there are. */
size_t host_nic_counters(struct host *host, const char *device, struct host_nic_counter **counters);
