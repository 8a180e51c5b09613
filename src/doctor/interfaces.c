/* The interfaces, their ports, and the XDP programs on them. */
#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "doctor/exam.h"
#include "host/nic.h"
#include "host/route.h"

enum {
    ONE_PAGE_MTU = 3498 /* a 4 KiB page, less XDP's headroom, tailroom and link headers */
};

static void check_membership(struct exam *exam, const struct host_link *link)
{
    struct host_link master;

    if ((link->bond_member || link->bridge_member) &&
        host_link_by_index(exam->host, link->master, &master) == 0)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s is a member of the %s %s, which has the addresses and routes",
                            link->name, master.kind, master.name),
                  exam_text("name %s under interfaces", master.name));
}

static void add_interface(struct exam *exam, const char *name)
{
    size_t first = exam->port_count;
    struct host_link link;
    struct error error;

    if (host_ports(exam->host, name, &exam->ports, &exam->port_count, &error) < 0) {
        exam_note(exam, exam_fault_in(exam, MODES_ALL), exam_text("%s", error.text),
                  exam_text("name an Ethernet device under interfaces"));
        return;
    }
    if (host_link_by_name(exam->host, name, &link) < 0)
        return;
    check_membership(exam, &link);
    if (!link.up) {
        exam_note(exam, exam_fault_in(exam, MODES_ALL),
                  exam_text("%s is down, or has no carrier", name),
                  exam_text("ip link set %s up, and check what it is plugged into",
                            exam_word(name).text));
        return;
    }
    for (const struct host_port *port = exam->ports + first; first++ < exam->port_count; port++)
        if (!port->link.up)
            exam_note(exam, DOCTOR_ADVICE,
                      exam_text("%s, a member of %s, is down", port->link.name, name),
                      exam_text("check its cable, or take it out of the bond"));
}

/* Without a file, those that clients could be reaching. */
static void add_addressed_interfaces(struct exam *exam)
{
    struct host_address *addresses;
    struct host_link link;
    struct error error;
    size_t count;

    host_addresses(exam->host, &addresses, &count, &error);
    for (size_t i = 0; i < count; i++) {
        bool skip = addresses[i].scope != HOST_SCOPE_GLOBAL;

        for (size_t j = 0; j < exam->port_count && !skip; j++)
            skip = exam->ports[j].interface_index == addresses[i].ifindex;
        if (!skip && host_link_by_index(exam->host, addresses[i].ifindex, &link) == 0 &&
            link.ethernet && link.up)
            add_interface(exam, link.name);
    }
    free(addresses);
    if (!exam->port_count)
        exam_note(exam, DOCTOR_ADVICE, exam_text("no Ethernet device is up and has an address"),
                  exam_text("dielb needs one to receive requests on"));
}

void exam_interfaces(struct exam *exam)
{
    for (size_t i = 0; i < exam->config->interface_count; i++)
        add_interface(exam, exam->config->interfaces[i]);
    if (!exam->config->interface_count)
        add_addressed_interfaces(exam);
}

/* Whether the program on `link` is known to be dielb's own. */
static bool check_owner(struct exam *exam, const struct host_link *link)
{
    struct bpf_prog_info info = {0};
    int program = bpf_prog_get_fd_by_id(link->xdp_program);

    if (program < 0) {
        exam_note(exam, DOCTOR_SKIPPED,
                  exam_text("%s has XDP program %u; telling whose it is takes root", link->name,
                            link->xdp_program),
                  NO_REMEDY);
        return false;
    }
    bpf_obj_get_info_by_fd(program, &info, &(__u32){sizeof(info)});
    close(program);
    if (strncmp(info.name, "dielb", strlen("dielb")) == 0)
        return true;
    exam_note(exam, exam_fault_in(exam, MODES_ALL),
              exam_text("%s has another XDP program: \"%s\", id %u", link->name, info.name,
                        link->xdp_program),
              exam_text("stop what attached it, or: ip link set %s %s off",
                        exam_word(link->name).text,
                        link->xdp == HOST_XDP_NATIVE    ? "xdpdrv"
                        : link->xdp == HOST_XDP_GENERIC ? "xdpgeneric"
                                                        : "xdpoffload"));
    return false;
}

/* Linux 6.1 has no way to ask a driver, short of attaching a program. */
static bool known_native(const char *driver)
{
    static const char drivers[] =
        " bnxt_en cpsw ena fsl_dpa fsl_dpaa2_eth fsl_enetc funeth hv_netvsc i40e ice igb igc ixgbe"
        " ixgbevf mana mlx4_en mlx5_core mvneta mvpp2 netsec nfp nicvf qede sfc st_gmac tun veth"
        " vif virtio_net ";

    return strstr(drivers, exam_text(" %s ", driver).text);
}

static void check_prospects(struct exam *exam, const struct host_link *port)
{
    struct host_nic nic = host_nic(exam->host, port->name);
    bool demanded = exam->config->xdp_mode == XDP_MODE_NATIVE;
    const char *otherwise = demanded ? "dielbd will not start" : "dielbd uses slower, generic XDP";

    if (!known_native(nic.driver))
        exam_note(exam, demanded && *port->kind ? DOCTOR_FAULT : DOCTOR_ADVICE,
                  exam_text("%s (%s) may lack native XDP; if so, %s", port->name,
                            *port->kind ? port->kind : nic.driver, otherwise),
                  exam_text("use a NIC whose driver has it, or accept xdp-mode: auto's choice"));
    else if (port->mtu > ONE_PAGE_MTU && strcmp(port->kind, "veth") != 0)
        exam_note(
            exam, DOCTOR_ADVICE,
            exam_text("at MTU %u, %s needs multi-buffer XDP in its driver, %s; without it, %s",
                      port->mtu, port->name, nic.driver, otherwise),
            exam_text("if that happens, use a newer kernel or a smaller MTU"));
}

static void check_mode(struct exam *exam, const struct host_link *port)
{
    if (port->xdp && !check_owner(exam, port))
        return;
    if (port->xdp == HOST_XDP_NATIVE)
        exam_note(exam, DOCTOR_OK, exam_text("dielb runs on %s in native mode", port->name),
                  NO_REMEDY);
    else if (exam->config->xdp_mode == XDP_MODE_GENERIC)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("xdp-mode is generic, which is slower than native"),
                  exam_text("set xdp-mode: auto, unless the driver's XDP is faulty"));
    else if (port->xdp)
        exam_note(
            exam, DOCTOR_ADVICE,
            exam_text("dielb runs on %s in generic mode, which is slower", port->name),
            exam_text("after dielbd --unload, xdp-mode: native shows why the driver refuses"));
    else
        check_prospects(exam, port);
}

void exam_xdp(struct exam *exam)
{
    for (size_t i = 0; i < exam->port_count; i++) {
        const struct host_link *port = &exam->ports[i].link;
        struct host_link bond;

        /* A bond's program runs on its members, which do not report it. */
        if (port->bond_member && host_link_by_index(exam->host, port->master, &bond) == 0 &&
            bond.xdp)
            check_owner(exam, &bond);
        check_mode(exam, port);
    }
}
