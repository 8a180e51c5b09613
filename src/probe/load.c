#include "probe/load.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "probe/procfs.h"

/* The columns of /proc/stat, less guest time, which user time includes. */
enum {
    COLUMN_IDLE = 3,
    COLUMN_IOWAIT = 4,
    COLUMN_COUNT = 8
};

struct node {
    uint64_t tick; /* in which it was read */
    bool reported;
    struct load_pages pages;
};

struct load {
    char *root;
    uint64_t tick;
    cpu_set_t online;
    struct load_time cpus[CPU_SETSIZE];
    struct node nodes[CPU_SETSIZE];
};

struct load *load_new(const char *root)
{
    struct load *load = NEW(struct load);

    load->root = memory_string(root);
    return load;
}

void load_free(struct load *load)
{
    if (load)
        free(load->root);
    free(load);
}

static void take_cpu(struct load *load, const char *text)
{
    uint64_t hertz = (uint64_t)sysconf(_SC_CLK_TCK);
    uint64_t busy = 0;
    uint64_t total = 0;
    char *end;
    unsigned long cpu = strtoul(text, &end, 10);

    for (int column = 0; column < COLUMN_COUNT; column++) {
        text = end;

        uint64_t ticks = strtoull(text, &end, 10);
        if (end == text)
            return;
        total += ticks;
        if (column != COLUMN_IDLE && column != COLUMN_IOWAIT)
            busy += ticks;
    }
    if (cpu >= CPU_SETSIZE)
        return;

    /* The kernel's idle and iowait figures can step back. */
    struct load_time *time = &load->cpus[cpu];
    time->busy_ms = MAX(time->busy_ms, busy * 1000 / hertz);
    time->total_ms = MAX(time->total_ms, total * 1000 / hertz);
    CPU_SET(cpu, &load->online);
}

void load_read(struct load *load)
{
    FILE *file = procfs_open("%s/proc/stat", load->root);
    char line[256];

    load->tick++;
    CPU_ZERO(&load->online);
    if (!file)
        return;
    while (fgets(line, sizeof(line), file) && strncmp(line, "cpu", 3) == 0)
        if (isdigit((unsigned char)line[3]))
            take_cpu(load, line + 3);
    fclose(file);
}

bool load_time(const struct load *load, const cpu_set_t *cpus, struct load_time *time)
{
    bool reported = false;

    *time = (struct load_time){0};
    for (int cpu = 0, left = CPU_COUNT(cpus); left; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        left--;
        reported |= CPU_ISSET(cpu, &load->online);
        time->busy_ms += load->cpus[cpu].busy_ms;
        time->total_ms += load->cpus[cpu].total_ms;
    }
    return reported;
}

static const struct node *read_node(struct load *load, int number)
{
    struct node *node = &load->nodes[number];
    char text[512];

    if (node->tick == load->tick)
        return node;
    node->tick = load->tick;
    node->reported = procfs_read(text, sizeof(text), "%s/sys/devices/system/node/node%d/numastat",
                                 load->root, number) &&
                     procfs_number(text, "local_node ", 10, &node->pages.local) &&
                     procfs_number(text, "other_node ", 10, &node->pages.remote);
    return node;
}

bool load_pages(struct load *load, const cpu_set_t *nodes, struct load_pages *pages)
{
    *pages = (struct load_pages){0};
    for (int number = 0, left = CPU_COUNT(nodes); left; number++) {
        if (!CPU_ISSET(number, nodes))
            continue;
        left--;

        const struct node *node = read_node(load, number);
        if (!node->reported)
            return false;
        pages->local += node->pages.local;
        pages->remote += node->pages.remote;
    }
    return CPU_COUNT(nodes) > 0;
}
