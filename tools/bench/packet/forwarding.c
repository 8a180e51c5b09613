/*
 * Real frames through real veths, all on one core. What it costs to send the same frames to a
 * device that drops them on arrival is subtracted, since a NIC would bring them for free.
 */
#include "measure.h"

#include <err.h>
#include <errno.h>
#include <float.h>
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <linux/if_packet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "rig.h"

enum {
    FLOWS = 64,
    BATCHES = 500,
    MOST_WAITS = 1000
};

static const char nftables[] = "nft 'table ip rig { chain in { type nat hook prerouting priority "
                               "dstnat; ip daddr 198.18.0.0 tcp dport 80 dnat to 10.2.1.0; }; }'";

/* As a NIC coalesces interrupts, so that both contenders get their frames some dozens at a time. */
static const char coalescing[] =
    "mkdir /run/sys && mount -t sysfs sysfs /run/sys && for device in front dies; do "
    "ethtool -K $device gro on && cd /run/sys/class/net/$device && echo 2 >napi_defer_hard_irqs && "
    "echo 100000 >gro_flush_timeout || exit; done; "
    "for device in client back; do ethtool -K $device gro on tso off || exit; done";

struct batch {
    int fd;
    struct frame frames[FLOWS];
    struct iovec parts[FLOWS];
    struct mmsghdr messages[FLOWS];
};

/* One segment of each flow, into the device whose peer is the box's `side`. */
static struct batch *batch_open(enum side side, struct segment segment, const uint8_t *to)
{
    struct batch *batch = NEW(struct batch);
    struct sockaddr_ll device = {.sll_family = AF_PACKET,
                                 .sll_ifindex = (int)if_nametoindex(side ? "dies" : "client")};

    batch->fd = socket(AF_PACKET, SOCK_RAW, 0);
    if (batch->fd < 0 || bind(batch->fd, (struct sockaddr *)&device, sizeof(device)) != 0)
        err(EXIT_FAILURE, "cannot open a packet socket");
    for (int i = 0; i < FLOWS; i++) {
        (side ? &segment.to : &segment.from)->port++;
        batch->frames[i] = frame_of(segment);
        frame_address(&batch->frames[i], to, rig_router_mac);
        batch->parts[i] = (struct iovec){batch->frames[i].bytes, batch->frames[i].size};
        batch->messages[i].msg_hdr = (struct msghdr){.msg_iov = &batch->parts[i], .msg_iovlen = 1};
    }
    return batch;
}

/* The veth's ring fills when its timer comes late, and then takes only some of the frames. */
static void batch_send(struct batch *batch)
{
    for (int done = 0, waits = 0; done < FLOWS;) {
        int sent = sendmmsg(batch->fd, batch->messages + done, FLOWS - done, 0);

        if (sent > 0)
            done += sent;
        else if (errno == ENOBUFS && waits++ < MOST_WAITS)
            usleep(1000);
        else
            err(EXIT_FAILURE, "cannot send");
    }
}

/* Gives the nanoseconds a frame. The kernel handles them in this thread's time. */
static double send_batches(enum side side, struct segment segment, const uint8_t *to, int count)
{
    struct batch *batch = batch_open(side, segment, to);
    double start = feeder_cpu_ns();

    for (int i = 0; i < count; i++)
        batch_send(batch);
    double ns = (feeder_cpu_ns() - start) / count / FLOWS;
    usleep(1000);
    close(batch->fd);
    free(batch);
    return ns;
}

static uint32_t frames_at_dies(void)
{
    struct ifaddrs *all;
    uint32_t frames = 0;

    if (getifaddrs(&all) != 0)
        err(EXIT_FAILURE, "getifaddrs");
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        if (one->ifa_data && strcmp(one->ifa_name, "dies") == 0)
            frames = ((const struct rtnl_link_stats *)one->ifa_data)->rx_packets;
    }
    freeifaddrs(all);
    return frames;
}

/* The fastest round: what is subtracted is timed at another moment, when the machine may be slower.
 */
static double time_sending(const struct scenario *scenario, const uint8_t *to, unsigned rounds)
{
    double least = DBL_MAX;

    for (unsigned round = 0; round < rounds; round++) {
        double ns = send_batches(FRONT, scenario_from_client(scenario, ACK, 0), to, BATCHES);

        least = ns < least ? ns : least;
    }
    return least;
}

static double time_forwarding(const struct scenario *scenario, unsigned rounds)
{
    send_batches(FRONT, scenario_from_client(scenario, SYN, 0), rig_own_macs[FRONT], 1);
    send_batches(BACK, scenario_from_server(scenario, SYN | ACK, 0), rig_own_macs[BACK], 1);
    uint32_t before = frames_at_dies();
    double ns = time_sending(scenario, rig_own_macs[FRONT], rounds);

    if (frames_at_dies() - before < rounds * BATCHES * FLOWS / 100 * 99)
        errx(EXIT_FAILURE, "only %u frames arrived", frames_at_dies() - before);
    return ns;
}

static double cost_of_dielb(const struct scenario *scenario, unsigned rounds)
{
    char *config = scenario_config(scenario);
    struct feeder sink = feeder_open(-1, false, 0);

    feeder_attach_sink(&sink, (int)if_nametoindex("front"));
    double sending = time_sending(scenario, rig_own_macs[FRONT], rounds);
    feeder_close(&sink);

    struct rig *rig = rig_open(config);
    sink = feeder_open(-1, false, 0);
    feeder_attach_sink(&sink, (int)if_nametoindex("dies"));
    double ns = time_forwarding(scenario, rounds);
    feeder_close(&sink);
    rig_close(rig);
    free(config);
    return ns - sending;
}

struct cost measure_forwarding(const struct scenario *scenario,
                               const struct measure_options *options)
{
    measure_pin(0);
    rig_enter();
    rig_command("%s", coalescing);
    double own = cost_of_dielb(scenario, options->rounds);

    /* The IP layer drops a frame for another host first of all. */
    double sending = time_sending(scenario, rig_router_mac, options->rounds);
    rig_command("%s", nftables);
    return (struct cost){own, time_forwarding(scenario, options->rounds) - sending};
}
