/* What the files of this module share. */
#pragma once

#include "dataplane/attach.h"
#include "dataplane/counters.h"
#include "dataplane/dataplane.h"
#include "dataplane/readings.h"

/* The start of the pinned notes. The caller's bytes follow. */
struct identity {
    uint64_t seed, mark;
    uint64_t netns; /* the cookie of the namespace that the programs are attached in */
    uint64_t padding[5];
};

/* A change that is prepared. Its maps are the dataplane's, or new ones. */
struct change {
    struct dataplane_needs needs;
    struct instance *instance; /* NULL if the one in use will do */
    struct mapping maps[SHARED_COUNT];
};

struct trace_reader {
    reading_trace_fn *visit;
    void *context;
    int budget;
};

struct dataplane {
    struct store store;
    struct host *host;
    struct mapping notes;
    struct mapping maps[SHARED_COUNT];
    struct attachments attachments;
    struct instance *instance;
    struct dataplane_needs needs; /* with a copy of the ports */
    struct draft *draft;
    struct devices devices;
    struct change change;
    struct ring_buffer *traces;
    struct trace_reader trace_reader;
    uint64_t next_survey_ms;
    uint32_t hz, cpu_slots;
    bool adopted;
};

static inline void *dataplane_memory(const struct dataplane *dataplane, enum shared_map map)
{
    return dataplane->maps[map].memory;
}

static inline uint32_t dataplane_jiffies_in(const struct dataplane *dataplane, uint64_t ms)
{
    uint64_t jiffies = ms * dataplane->hz / 1000;

    return jiffies ? (uint32_t)jiffies : 1;
}

/* A flow table is pinned under its number of buckets, since a resize has two. */
#define FLOWS_PIN "flows_"

void dataplane_describe_devices(struct dataplane *dataplane, const struct dataplane_needs *needs);
