#include "topology/measure.h"

#include <numa.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "topology/bind.h"

enum {
    BUFFER_BYTES = 256 << 20, /* well above what a die's cache holds */
    BATCH_LINES = 4096,
    TRIAL_NS = 25 * 1000 * 1000,
};

struct line {
    uint64_t next, padding[7];
};

#define LINES (BUFFER_BYTES / sizeof(struct line))

/* Each trial goes on where the last one stopped, so it meets no line that is still cached. */
struct buffer {
    volatile struct line *lines;
    uint64_t chased, swept;
};

static void chase(struct buffer *buffer)
{
    uint64_t at = buffer->chased;

    for (int i = 0; i < BATCH_LINES; i++)
        at = buffer->lines[at].next;
    buffer->chased = at;
}

/* Reading one word fetches its whole line. */
static void sweep(struct buffer *buffer)
{
    volatile struct line *lines = buffer->lines + buffer->swept;

    for (int i = 0; i < BATCH_LINES; i++)
        (void)lines[i].next;
    buffer->swept = (buffer->swept + BATCH_LINES) % LINES;
}

/* The thread's own clock leaves out the time that other programs had the CPU. */
static double ns_per_line(struct buffer *buffer, void (*batch)(struct buffer *))
{
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID), spent, lines = 0;

    do {
        batch(buffer);
        lines += BATCH_LINES;
        spent = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
    } while (spent < TRIAL_NS);
    return (double)spent / (double)lines;
}

static struct line *allocate(const struct topology *topology, int node)
{
    bool numa = topology->node_count > 1;
    long long free_bytes = 0;

    if (numa && (numa_available() < 0 || !numa_bitmask_isbitset(numa_all_nodes_ptr, node) ||
                 numa_node_size64(node, &free_bytes) < 0 || free_bytes < BUFFER_BYTES * 3LL / 2))
        return NULL;
    struct line *lines =
        numa ? numa_alloc_onnode(BUFFER_BYTES, node)
             : mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!lines || lines == MAP_FAILED)
        return NULL;
    madvise(lines, BUFFER_BYTES, MADV_HUGEPAGE);
    /* A full-period generator: one cycle through every line, which no prefetcher can follow. */
    for (uint64_t i = 0; i < LINES; i++)
        lines[i].next = (i * 1664525 + 1013904223) % LINES;
    return lines;
}

static void measure_node(const struct topology *topology, size_t node, struct measurement *results)
{
    struct line *lines = allocate(topology, (int)topology->nodes[node].number);
    struct buffer buffer = {.lines = lines};

    if (!lines)
        return;
    for (size_t die = 0; die < topology->die_count; die++) {
        struct measurement *result = &results[die * topology->node_count + node];
        struct error ignored;
        cpu_set_t granted;

        if (bind_cpus(&topology->dies[die], &granted, &ignored))
            continue;
        result->bytes_per_second = sizeof(struct line) * 1e9 / ns_per_line(&buffer, sweep);
        result->latency_ns = ns_per_line(&buffer, chase);
    }
    munmap(lines, BUFFER_BYTES);
}

struct measurement *measure_memory(const struct topology *topology)
{
    struct measurement *results =
        NEW_ARRAY(struct measurement, topology->die_count * topology->node_count);
    cpu_set_t before;

    sched_getaffinity(0, sizeof(before), &before);
    for (size_t node = 0; node < topology->node_count; node++)
        measure_node(topology, node, results);
    sched_setaffinity(0, sizeof(before), &before);
    return results;
}
