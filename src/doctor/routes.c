/* A front box's way to its targets: forwarding, routes, MTUs and the firewall beside them. */
#include <string.h>

#include "doctor/exam.h"
#include "host/firewall.h"
#include "host/route.h"

static void check_forwarding(struct exam *exam, int family)
{
    bool needed = !exam->has_file && family == AF_INET;
    struct host_link link;

    for (size_t i = 0; i < exam->config->service_count && !needed; i++)
        needed = config_forwards_family(&exam->config->services[i], family);
    for (size_t i = 0; i < exam->port_count && needed; i++) {
        int ifindex = exam->ports[i].interface_index;

        if (host_forwards(exam->host, family, ifindex) ||
            host_link_by_index(exam->host, ifindex, &link) < 0)
            continue;
        exam_note(exam, exam_fault_in(exam, MODES_FRONT),
                  exam_text("IPv%d forwarding is off on %s; nat, direct and tunnel mode need it",
                            family == AF_INET ? 4 : 6, link.name),
                  exam_text("sysctl -w %s=1",
                            exam_word(host_forwarding_sysctl(family, link.name).text).text));
    }
}

void exam_forwarding(struct exam *exam)
{
    check_forwarding(exam, AF_INET);
    check_forwarding(exam, AF_INET6);
}

/* Clients are taken to send what the widest port carries, up to the Internet's usual 1500. */
static unsigned client_mtu(const struct exam *exam)
{
    unsigned widest = 0;

    for (size_t i = 0; i < exam->port_count; i++)
        if (exam->ports[i].link.mtu > widest)
            widest = exam->ports[i].link.mtu;
    return widest < ETH_DATA_LEN ? widest : ETH_DATA_LEN;
}

static void check_way_out(struct exam *exam, enum mode mode, int family, int ifindex)
{
    unsigned outer = family == AF_INET ? 20 : 40;
    unsigned needed = client_mtu(exam) + (mode == MODE_TUNNEL ? outer : 0);
    struct host_link out;
    bool listed = false;

    if (host_link_by_index(exam->host, ifindex, &out) < 0)
        return;
    for (size_t i = 0; i < exam->port_count; i++)
        listed |= exam->ports[i].interface_index == ifindex;
    if (!listed)
        exam_note(exam, mode == MODE_NAT ? DOCTOR_FAULT : DOCTOR_ADVICE,
                  exam_text("%s targets are behind %s, which is not among the interfaces, so %s",
                            config_mode_name(mode), out.name,
                            mode == MODE_NAT ? "their replies are not translated"
                                             : "their packets take the slow path"),
                  exam_text("add %s to interfaces", out.name));
    if (out.mtu < needed)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s has MTU %u, and full-sized packets to %s targets take %u; clients "
                            "that miss ICMP errors will stall",
                            out.name, out.mtu, config_mode_name(mode), needed),
                  exam_text("raise the MTU on the way to the targets, or have them advertise a "
                            "smaller MSS (ip route ... advmss)"));
}

static void check_target(struct exam *exam, enum mode mode, const struct address *target)
{
    struct address_text name = address_text(target);
    struct host_route route;
    int result = host_route(exam->host, target, &route);

    if (result < 0)
        exam_note(exam, DOCTOR_FAULT,
                  exam_text("there is no route to target %s: %s", name.text, strerror(-result)),
                  exam_text("add a route, or mend the address"));
    else if (route.local)
        exam_note(exam, DOCTOR_FAULT, exam_text("target %s is this host itself", name.text),
                  exam_text("use mode: local for servers on this host"));
    else if (mode == MODE_DIRECT && route.gateway.family)
        exam_note(exam, DOCTOR_FAULT,
                  exam_text("target %s is behind the router %s; direct mode needs it on-link",
                            name.text, address_text(&route.gateway).text),
                  exam_text("join the target's segment, or use mode: tunnel"));
    else if (!route.source.family)
        exam_note(exam, DOCTOR_FAULT,
                  exam_text("this host has no address from which to reach target %s", name.text),
                  exam_text("give it one, for health checks and tunnels"));
    else
        check_way_out(exam, mode, target->family, route.ifindex);
}

void exam_routes(struct exam *exam)
{
    for (size_t i = 0; i < exam->config->service_count; i++) {
        const struct config_service *service = &exam->config->services[i];

        for (size_t j = 0; j < service->die_count && service->mode != MODE_LOCAL; j++)
            for (size_t k = 0; k < service->dies[j].target_count; k++)
                check_target(exam, service->mode, &service->dies[j].targets[k].address);
    }
}

void exam_firewall(struct exam *exam)
{
    struct host_firewall firewall;
    struct error error;

    if (host_firewall(&firewall, &error) < 0)
        exam_note(exam, DOCTOR_SKIPPED, exam_text("%s", error.text), NO_REMEDY);
    else if (firewall.chains)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("nat, direct and tunnel services bypass the firewall rules in %s",
                            firewall.text),
                  exam_text("limit their clients with allow and deny, or filter on the servers"));
}
