/* Drives one XDP program with scripted packets, and times it. */
#pragma once

#include <stdbool.h>

#include "frame.h"
#include "script.h"

struct feeder {
    struct feeder_programs *programs;
    struct script *script;
    int ifindex;
};

/* `subject` is -1 when only the sink is used. A tail call needs `frags` to match it. */
struct feeder feeder_open(int subject, bool frags, int ifindex);
void feeder_close(struct feeder *feeder);

/* Flows `first` to `first + count`, in a scattered order if asked, and with no steps yet. */
void feeder_begin(struct feeder *feeder, uint32_t first, uint32_t count, bool scattered);
/* The step's numbers grow by `seq_step` and `ack_step` each round. */
struct step *feeder_add(struct feeder *feeder, struct segment segment, bool from_server,
                        uint32_t seq_step, uint32_t ack_step);

/* The thread's own time, so that another program's turn on the CPU is not counted. */
double feeder_cpu_ns(void);

struct feeding {
    double ns;   /* a packet */
    int verdict; /* of the last */
};

struct feeding feeder_run(struct feeder *feeder, uint32_t packets);
/* The same packets, given to a program that does nothing. The script stays where it was. */
double feeder_baseline(struct feeder *feeder, uint32_t packets);
/* Drops what arrives on the device. */
void feeder_attach_sink(struct feeder *feeder, int ifindex);
