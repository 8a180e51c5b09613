#include "topology/nic.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "topology/sysfs.h"

/* A virtio device has no such file itself: it is a child of the PCI function that does. */
static struct sysfs_path bus_file(const char *root, const char *name, const char *file)
{
    struct sysfs_path own = sysfs_path("%s/sys/class/net/%s/device/%s", root, name, file);

    if (!access(own.text, F_OK))
        return own;
    return sysfs_path("%s/sys/class/net/%s/device/../%s", root, name, file);
}

static struct topology_nic locate(const char *root, const char *name)
{
    struct topology_nic nic = {0};
    struct sysfs_line node;

    snprintf(nic.name, sizeof(nic.name), "%.*s", IF_NAMESIZE - 1, name);
    /* The -1 of a machine that does not say is no list, and leaves the set empty. */
    if (!sysfs_read(bus_file(root, name, "numa_node").text, &node))
        cpus_parse(node.text, &nic.nodes);
    return nic;
}

void topology_find_nics(struct topology *topology, const char *root)
{
    struct dirent **entries = NULL;
    int count = scandir(sysfs_path("%s/sys/class/net", root).text, &entries, NULL, versionsort);

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (!access(sysfs_path("%s/sys/class/net/%s/device", root, name).text, F_OK))
            *APPEND(topology->nics, topology->nic_count) = locate(root, name);
        free(entries[i]);
    }
    free(entries);
}

int nic_queue_of_irq(const char *name)
{
    static const char *const before_number[] = {"-", ".", "_comp", "-blk"};
    size_t end = strcspn(name, "@"), start = end;

    while (start && isdigit((unsigned char)name[start - 1]))
        start--;
    /* Intel's drivers name their control rings like queues, after a PCI address. */
    if (start == end || end - start > 4 || memchr(name, ':', end))
        return -1;
    for (size_t i = 0; i < COUNT_OF(before_number); i++) {
        size_t length = strlen(before_number[i]);

        if (start >= length && !strncmp(name + start - length, before_number[i], length))
            return (int)strtol(name + start, NULL, 10);
    }
    return -1;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void read_irqs(const char *root, struct nic *nic)
{
    struct dirent **entries = NULL;
    int count = scandir(bus_file(root, nic->place.name, "msi_irqs").text, &entries, is_visible,
                        versionsort);

    for (int i = 0; i < count; i++) {
        unsigned number = strtoul(entries[i]->d_name, NULL, 10);
        struct sysfs_line name;

        sysfs_read(sysfs_path("%s/sys/kernel/irq/%u/actions", root, number).text, &name);
        int queue = nic->queues == 1 && name.text[0] ? 0 : nic_queue_of_irq(name.text);
        /* Some drivers number the receive interrupts on from the transmit ones. */
        if (queue >= 0)
            *APPEND(nic->irqs, nic->irq_count) = (struct nic_irq){number, queue % nic->queues};
        free(entries[i]);
    }
    free(entries);
}

static unsigned count_queues(const char *root, const char *name, const char *direction)
{
    unsigned count = 0;

    while (!access(
        sysfs_path("%s/sys/class/net/%s/queues/%s-%u", root, name, direction, count).text, F_OK))
        count++;
    return count;
}

int nic_read(const char *root, const char *name, struct nic *nic, struct error *error)
{
    unsigned rx = count_queues(root, name, "rx"), tx = count_queues(root, name, "tx");

    if (!rx && !tx)
        return error_set(error, -ENODEV, "%s has no queues under /sys/class/net", name);
    *nic = (struct nic){.place = locate(root, name), .queues = rx > tx ? rx : tx, .tx_queues = tx};
    read_irqs(root, nic);
    return 0;
}
