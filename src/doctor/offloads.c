/* Offloads that hide from XDP what it needs, or lose what it sends. */
#include <stdlib.h>
#include <string.h>

#include "doctor/exam.h"
#include "host/nic.h"

/* The device at the far end of a veth. */
struct peer {
    struct host_link link;
    struct host_nic nic;
    const char *where;
};

static struct exam_text ethtool(const char *device, const char *setting, const char *where)
{
    return exam_text("%sethtool -K %s %s", where, exam_word(device).text, setting);
}

static enum doctor_level checksum_level(const struct exam *exam)
{
    for (size_t i = 0; i < exam->config->service_count; i++)
        if (exam->config->services[i].steer == STEER_ON)
            return DOCTOR_FAULT;
    return exam_fault_in(exam, MODES_FRONT);
}

static void check_peer(struct exam *exam, const struct host_port *port, const struct peer *peer)
{
    const char *name = port->link.name, *far = peer->link.name;

    if ((exam->modes & MODES_FRONT) && exam_native(exam, &port->link) && !peer->nic.gro &&
        peer->link.xdp != HOST_XDP_NATIVE)
        exam_note(
            exam, exam_fault_in(exam, MODES_FRONT),
            exam_text("%s, the veth peer of %s, has GRO off, so it loses what native XDP sends",
                      far, name),
            ethtool(far, "gro on", peer->where));
    if (peer->nic.tx_checksum)
        exam_note(exam, checksum_level(exam),
                  exam_text("%s, the veth peer of %s, leaves checksums unfinished, so packets that "
                            "XDP forwards or steers are dropped as corrupt",
                            far, name),
                  ethtool(far, "tx off", peer->where));
    if (port->vlan && peer->nic.inserts_vlan)
        exam_note(
            exam, exam_fault_in(exam, MODES_ALL),
            exam_text("%s, the veth peer of %s, passes VLAN tags beside the packet, where XDP "
                      "can't see them",
                      far, name),
            ethtool(far, "txvlan off", peer->where));
    if (peer->link.mtu != port->link.mtu)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s has MTU %u and its veth peer %s has %u; what is too big is dropped",
                            name, port->link.mtu, far, peer->link.mtu),
                  exam_text("give both the same MTU"));
}

static void check_veth(struct exam *exam, const struct host_port *port)
{
    struct peer peer = {.where = port->link.parent_netns < 0 ? "" : "in the peer's namespace: "};
    struct host *far_side;
    struct error error;

    if (host_open_peer(exam->host, &port->link, &far_side, &error) < 0) {
        exam_note(
            exam, DOCTOR_ADVICE,
            exam_text("%s is a veth whose peer was not checked: %s", port->link.name, error.text),
            ethtool("PEER", port->vlan ? "gro on tx off txvlan off" : "gro on tx off", peer.where));
        return;
    }
    if (host_link_by_index(far_side, port->link.parent, &peer.link) == 0) {
        peer.nic = host_nic(far_side, peer.link.name);
        check_peer(exam, port, &peer);
    }
    host_close(far_side);
}

static bool carries_vlans(const struct host_port *port, const struct host_link *links, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (links[i].vlan && links[i].parent_netns < 0 && links[i].parent == port->interface_index)
            return true;
    return false;
}

static void check_nic(struct exam *exam, const struct host_port *port, bool other_vlans)
{
    const char *name = port->link.name;

    if (port->strips_vlan && (port->vlan || other_vlans))
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s strips VLAN tags (rx-vlan-offload), so XDP can't tell its VLANs "
                            "apart, and a service answers on all of them",
                            name),
                  ethtool(name, "rxvlan off", ""));
    if (host_nic(exam->host, name).lro)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s merges packets (LRO), with which drivers refuse native XDP", name),
                  ethtool(name, "lro off", ""));
}

void exam_offloads(struct exam *exam)
{
    struct host_link *links;
    struct error error;
    size_t count;

    host_links(exam->host, &links, &count, &error);
    for (size_t i = 0; i < exam->port_count; i++) {
        const struct host_port *port = &exam->ports[i];

        if (strcmp(port->link.kind, "veth") == 0)
            check_veth(exam, port);
        else
            check_nic(exam, port, carries_vlans(port, links, count));
    }
    free(links);
}
