/*
 * The real balancer inside this process, in private namespaces, for feeding its programs by hand.
 *
 *   client ---- front (10.1.0.1, 2001:db8:1::1)   the default route, by 10.1.0.2 and 2001:db8:1::2
 *   dies ------ back  (10.2.0.1, 2001:db8:2::1)   target N is 10.2.1.N and 2001:db8:2::1:N (hex)
 */
#pragma once

#include "daemon/running.h"
#include "frame.h"

enum side {
    FRONT,
    BACK
};
enum {
    RIG_TARGETS = 256,
    EXIT_SKIPPED = 77
};

struct rig {
    struct balancer balancer;
    struct snapshot snapshot;
    int ifindex[2];
    int xdp;
};

extern const uint8_t rig_own_macs[2][6];
extern const uint8_t rig_router_mac[6];
struct mac {
    uint8_t bytes[6];
};

struct mac rig_target_mac(unsigned target);
struct endpoint rig_target(unsigned target, int family, uint16_t port);

/* Moves the process to namespaces of its own, with the devices above. Exits if it can't. */
void rig_enter(void);
/* Runs a shell command there, which must succeed. */
void rig_command(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* `yaml` is the config; its interfaces default to both. Any failure ends the process. */
struct rig *rig_open(const char *yaml);
void rig_reload(struct rig *rig, const char *yaml);
void rig_close(struct rig *rig);
/* Lets the daemon's loop run. */
void rig_wait(struct rig *rig, unsigned ms);
/* Valid until the next call. */
const struct snapshot *rig_look(struct rig *rig);
volatile struct sweep_status *rig_sweeper(const struct rig *rig);

/* Addresses the frame to the box, runs the XDP program on it, and gives the verdict. */
int rig_send(const struct rig *rig, enum side side, struct frame *frame);
/* Runs any XDP program on the frame as it is. Gives the last verdict. */
int rig_run(int program, int ifindex, struct frame *frame, unsigned repeat);
/* A new descriptor of the tc program that sees what the host sends. */
int rig_egress_program(const struct rig *rig);
