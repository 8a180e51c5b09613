#include "host/nic.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "host/netlink.h"

static bool ask(struct host *host, const char *device, void *command)
{
    struct ifreq request = {.ifr_data = command};

    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", device);
    return ioctl(mnl_socket_get_fd(host->socket), SIOCETHTOOL, &request) == 0;
}

static uint32_t ask_value(struct host *host, const char *device, uint32_t command)
{
    struct ethtool_value value = {.cmd = command};

    return ask(host, device, &value) ? value.data : 0;
}

struct host_nic host_nic(struct host *host, const char *device)
{
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
    uint32_t flags = ask_value(host, device, ETHTOOL_GFLAGS);
    struct host_nic nic = {
        .tx_checksum = ask_value(host, device, ETHTOOL_GTXCSUM),
        .gro = ask_value(host, device, ETHTOOL_GGRO),
        .lro = flags & ETH_FLAG_LRO,
        .strips_vlan = flags & ETH_FLAG_RXVLAN,
        .inserts_vlan = flags & ETH_FLAG_TXVLAN,
    };

    if (ask(host, device, &driver))
        snprintf(nic.driver, sizeof(nic.driver), "%.31s", driver.driver);
    if (ask(host, device, &channels)) {
        nic.rx_queues = channels.combined_count + channels.rx_count;
        nic.max_queues = channels.max_combined ? channels.max_combined : channels.max_rx;
    }
    return nic;
}

size_t host_nic_counters(struct host *host, const char *device, struct host_nic_counter **counters)
{
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    size_t count = 0;

    *counters = NULL;
    if (!ask(host, device, &driver) || !driver.n_stats)
        return 0;

    /* The kernel writes as many as there are by then, and queues may have been added. */
    size_t room = driver.n_stats + (size_t)65536;
    struct ethtool_gstrings *names = memory_array(1, sizeof(*names) + room * ETH_GSTRING_LEN);
    struct ethtool_stats *values = memory_array(1, sizeof(*values) + room * sizeof(uint64_t));

    names->cmd = ETHTOOL_GSTRINGS;
    names->string_set = ETH_SS_STATS;
    values->cmd = ETHTOOL_GSTATS;
    if (ask(host, device, names) && ask(host, device, values) && names->len == values->n_stats)
        count = names->len;
    *counters = NEW_ARRAY(struct host_nic_counter, count);
    for (size_t i = 0; i < count; i++) {
        memcpy((*counters)[i].name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
        (*counters)[i].value = values->data[i];
    }
    free(names);
    free(values);
    return count;
}
