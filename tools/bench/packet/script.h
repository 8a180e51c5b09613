/* What the feeder sends: for each flow in turn, a few steps. */
#pragma once

#include <linux/types.h>

enum {
    STEP_BYTES = 128,
    MOST_STEPS = 4
};

struct step {
    __u64 frame[STEP_BYTES / 8];
    __u32 client_at;  /* the last four bytes of the client's address, which get the flow's number */
    __u32 service_at; /* the last two of the service's; 0: one service */
    __u32 seq_at;     /* 0: UDP */
    __u32 seq, ack;
    __u32 seq_step, ack_step; /* for each round through the flows */
    __u32 answers_at; /* not 0: the source there is the destination of the packet sent before */
    __u32 answers_from;
};

struct script {
    struct step steps[MOST_STEPS];
    __u32 step_count, step;
    __u32 first_flow, flows, stride, flow; /* `flow` moves by `stride`, modulo `flows` */
    __u32 fed, round;
    __u32 services, subject;
};
