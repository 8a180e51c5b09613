/* Which die and CPUs each NIC queue should have. No I/O. */
#pragma once

#include "topology/nic.h"

enum plan_kind {
    PLAN_IRQ,
    PLAN_XPS
};

struct plan_setting {
    const struct nic *nic;
    enum plan_kind kind;
    unsigned queue, die;
    unsigned irq; /* PLAN_IRQ */
    cpu_set_t cpus;
};

struct plan {
    struct plan_setting *settings; /* by NIC and queue; the caller frees it */
    size_t count;
};

/*
 * With at least as many NICs as dies, each NIC goes whole to a die. With fewer, each die gets
 * queues of one NIC, as long as there are any. The nearest pairs are made first.
 */
struct plan plan_make(const struct topology *topology, const struct nic *nics, size_t nic_count);
