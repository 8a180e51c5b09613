/* Whether a local service has anything to hand its connections to. */
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "doctor/exam.h"
#include "host/route.h"
#include "topology/topology.h"

/* An address that some server should be listening on. */
struct wish {
    const struct config_service *service;
    struct endpoint endpoint;
};

struct survey {
    struct wish *wishes;
    size_t wish_count;
    struct listener_list found;
    struct topology *topology;
    bool strangers_known;
    struct exam_stranger *strangers;
    size_t stranger_count;
};

static void add_wishes(struct survey *survey, const struct config_service *service,
                       const struct endpoint *listen)
{
    bool shared = service->auto_dies;

    for (size_t i = 0; i < service->die_count; i++) {
        const struct config_die *die = &service->dies[i];

        shared |= !die->target_count;
        for (size_t j = 0; j < die->target_count; j++) {
            struct endpoint target = die->targets[j];

            target.port = target.port ? target.port : listen->port;
            if (target.address.family == listen->address.family)
                *APPEND(survey->wishes, survey->wish_count) = (struct wish){service, target};
        }
    }
    if (shared)
        *APPEND(survey->wishes, survey->wish_count) = (struct wish){service, *listen};
}

static void check_address(struct exam *exam, const struct config_service *service,
                          const struct address *address)
{
    struct host_route route;

    if (!address_is_wildcard(address) &&
        (host_route(exam->host, address, &route) < 0 || !route.local))
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s: this host does not have the address %s", service->name,
                            address_text(address).text),
                  exam_text("add it, unless this is a standby that gets it on failover"));
}

static int scan(struct listeners *listeners, struct survey *survey, struct error *error)
{
    uint16_t *ports = NEW_ARRAY(uint16_t, survey->wish_count);
    int result;

    for (size_t i = 0; i < survey->wish_count; i++)
        ports[i] = survey->wishes[i].endpoint.port;
    listeners_be_patient(listeners);
    result =
        listeners_scan(listeners, ports, survey->wish_count, clock_ms(), &survey->found, error);
    /* A stalled worker shows only in the difference between two scans. */
    if (!result && survey->found.count) {
        sleep(1);
        result =
            listeners_scan(listeners, ports, survey->wish_count, clock_ms(), &survey->found, error);
    }
    free(ports);
    return result;
}

static void explain_absence(struct exam *exam, struct survey *survey, const struct wish *wish)
{
    struct exam_text absent = exam_text("%s: nothing listens on %s %s", wish->service->name,
                                        wish->service->protocol == IPPROTO_TCP ? "TCP" : "UDP",
                                        endpoint_text(&wish->endpoint).text);

    if (!survey->strangers_known)
        survey->stranger_count = exam_strangers(&survey->strangers);
    survey->strangers_known = true;
    for (size_t i = 0; i < survey->stranger_count; i++) {
        const struct exam_stranger *stranger = &survey->strangers[i];

        if (stranger->port != wish->endpoint.port || stranger->protocol != wish->service->protocol)
            continue;
        exam_note(exam, DOCTOR_FAULT,
                  exam_text("%s here, but that port has a listener in another network namespace, "
                            "that of pid %d",
                            absent.text, stranger->pid),
                  exam_text("give the server host networking, run dielbd in its namespace, or use "
                            "mode: nat"));
        return;
    }
    exam_note(exam, DOCTOR_FAULT, absent,
              exam_text("start the server, bound to that address or to a wildcard"));
}

static void check_wish(struct exam *exam, struct survey *survey, const struct wish *wish)
{
    struct listener_list matched = {0};

    for (size_t i = 0; !matched.count && (!i || i < exam->port_count); i++)
        matched = listeners_match(survey->found, wish->service->protocol, &wish->endpoint,
                                  exam->port_count ? (unsigned)exam->ports[i].interface_index : 0);
    if (matched.count)
        exam_workers(exam, wish->service, survey->topology, matched);
    else
        explain_absence(exam, survey, wish);
}

void exam_listeners(struct exam *exam)
{
    struct listeners *listeners = listeners_new();
    struct survey survey = {0};
    struct error error;

    for (size_t i = 0; i < exam->config->service_count; i++) {
        const struct config_service *service = &exam->config->services[i];

        for (size_t j = 0; j < service->listen_count && service->mode == MODE_LOCAL; j++) {
            check_address(exam, service, &service->listens[j].address);
            add_wishes(&survey, service, &service->listens[j]);
        }
    }
    if (topology_load(NULL, exam->config->die_unit, &survey.topology, &error) < 0 ||
        scan(listeners, &survey, &error) < 0)
        exam_note(exam, DOCTOR_FAULT, exam_text("%s", error.text),
                  exam_text("local mode needs /proc, /sys, and the kernel's inet_diag modules"));
    else
        for (size_t i = 0; i < survey.wish_count; i++)
            check_wish(exam, &survey, &survey.wishes[i]);
    listeners_free(listeners);
    topology_free(survey.topology);
    free(survey.wishes);
    free(survey.strangers);
}
