#include "scenario.h"

#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include "rig.h"

enum {
    CLIENT_SEQ = 1000,
    SERVER_SEQ = 500000,
    MESSAGE = 40,
    NEW_FLOWS = 1 << 24, /* more than a run uses, and numbered after the established ones */
};

uint32_t scenario_services(const struct scenario *scenario)
{
    return scenario->services ? scenario->services : 1;
}

uint32_t scenario_dies(const struct scenario *scenario)
{
    return scenario->dies ? scenario->dies : 4;
}

static int family_of(const struct scenario *scenario)
{
    return scenario->v6 ? AF_INET6 : AF_INET;
}

struct scenario_name scenario_name(const struct scenario *scenario)
{
    static const char *const traffics[] = {TRAFFICS(DIELB_AS_NAME)};
    struct scenario_name name = {""};
    FILE *out = fmemopen(name.text, sizeof(name.text), "w");

    fprintf(out, "%s v%d%s %s, %u flow%s", config_mode_name(scenario->mode), scenario->v6 ? 6 : 4,
            scenario->udp ? " UDP" : "",
            scenario->udp && scenario->traffic == TRAFFIC_SYN ? "new flow"
                                                              : traffics[scenario->traffic],
            scenario->flows, scenario->flows == 1 ? "" : "s");
    if (scenario->policy != POLICY_PENDING)
        fprintf(out, ", %s", config_policy_name(scenario->policy));
    if (scenario->services)
        fprintf(out, ", %u services", scenario->services);
    if (scenario->dies)
        fprintf(out, ", %u die%s", scenario->dies, scenario->dies == 1 ? "" : "s");
    fputs(scenario->two_cpus ? ", 2 CPUs" : "", out);
    fclose(out);
    return name;
}

struct endpoint scenario_service(const struct scenario *scenario, uint32_t index)
{
    struct endpoint service = frame_endpoint(scenario->v6 ? "2001:db8::1:0" : "198.18.0.0");
    uint8_t *end = service.address.bytes + address_size(&service.address);

    end[-2] = index >> 8;
    end[-1] = index;
    service.port = SCENARIO_PORT;
    return service;
}

static void write_service(FILE *out, const struct scenario *scenario, uint32_t index)
{
    struct endpoint listen = scenario_service(scenario, index);

    fprintf(out,
            "  s%u:\n    listen: \"%s\"\n    protocol: %s\n    mode: %s\n    policy: %s\n"
            "    idle-timeout: 1h\n    deny: 203.0.113.0/24\n    check: {type: none}\n    dies:\n",
            index, endpoint_text(&listen).text, scenario->udp ? "udp" : "tcp",
            config_mode_name(scenario->mode), config_policy_name(scenario->policy));
    for (uint32_t die = 0; die < scenario_dies(scenario); die++) {
        struct endpoint target =
            scenario->mode == MODE_LOCAL
                ? (struct endpoint){listen.address, SCENARIO_PORT + 1 + die}
                : rig_target((index * scenario_dies(scenario) + die) % RIG_TARGETS,
                             family_of(scenario), 0);

        fprintf(out, "      d%u: {targets: \"%s\"}\n", die, endpoint_text(&target).text);
    }
}

char *scenario_config(const struct scenario *scenario)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        err(EXIT_FAILURE, "open_memstream");
    fprintf(out, "max-flows: %d\nservices:\n", SCENARIO_MAX_FLOWS);
    for (uint32_t i = 0; i < scenario_services(scenario); i++)
        write_service(out, scenario, i);
    fclose(out);
    return text;
}

struct segment scenario_from_client(const struct scenario *scenario, uint8_t flags, size_t payload)
{
    return (struct segment){
        .from = frame_endpoint(scenario->v6 ? "[3fff:100::]:40000" : "100.64.0.0:40000"),
        .to = scenario_service(scenario, 0),
        .protocol = scenario->udp ? IPPROTO_UDP : IPPROTO_TCP,
        .flags = flags,
        .seq = CLIENT_SEQ - (flags == SYN),
        .ack = flags == SYN ? 0 : SERVER_SEQ,
        .payload = scenario->udp ? MESSAGE : payload,
    };
}

struct segment scenario_from_server(const struct scenario *scenario, uint8_t flags, size_t payload)
{
    struct segment segment = scenario_from_client(scenario, flags, payload);

    segment.to = segment.from;
    segment.from = rig_target(0, family_of(scenario), SCENARIO_PORT);
    segment.seq = SERVER_SEQ - !!(flags & SYN);
    segment.ack = CLIENT_SEQ;
    return segment;
}

static void begin(const struct scenario *scenario, struct feeder *feeder, uint32_t first,
                  uint32_t count, bool scattered)
{
    feeder_begin(feeder, first, count, scattered);
    feeder->script->services = scenario_services(scenario);
}

void scenario_script_opening(const struct scenario *scenario, struct feeder *feeder, uint32_t first,
                             bool replies)
{
    begin(scenario, feeder, first, scenario->flows, false);
    feeder_add(feeder, scenario_from_client(scenario, SYN, 0), false, 0, 0);
    if (replies)
        feeder_add(feeder, scenario_from_server(scenario, SYN | ACK, 0), true, 0, 0);
    feeder_add(feeder, scenario_from_client(scenario, ACK, 0), false, 0, 0);
}

void scenario_script_traffic(const struct scenario *scenario, struct feeder *feeder, uint32_t first,
                             bool replies)
{
    struct segment segment = scenario_from_client(scenario, ACK, 0);
    struct segment reply = scenario_from_server(scenario, ACK, MESSAGE);

    begin(scenario, feeder, first, scenario->flows, true);
    switch (scenario->traffic) {
    case TRAFFIC_BULK:
    case TRAFFIC_TWO_WAY:
        feeder_add(feeder, segment, false, 0, MESSAGE);
        if (replies && scenario->traffic == TRAFFIC_TWO_WAY)
            feeder_add(feeder, reply, true, MESSAGE, 0);
        break;
    case TRAFFIC_DOWNLOAD:
        if (replies)
            feeder_add(feeder, reply, true, MESSAGE, 0)->answers_at = 0;
        else
            feeder_add(feeder, segment, false, 0, MESSAGE);
        break;
    case TRAFFIC_REQUESTS:
        feeder_add(feeder, scenario_from_client(scenario, ACK | PSH, MESSAGE), false, MESSAGE,
                   MESSAGE);
        reply.ack += MESSAGE;
        reply.flags |= PSH;
        if (replies)
            feeder_add(feeder, reply, true, MESSAGE, MESSAGE);
        break;
    case TRAFFIC_SYN:
    case TRAFFIC_FLOOD:
        begin(scenario, feeder, 2 * SCENARIO_MAX_FLOWS + first * 16, NEW_FLOWS, false);
        feeder_add(feeder, scenario_from_client(scenario, SYN, 0), false, 0, 0);
        break;
    case TRAFFIC_FOREIGN:
        segment = scenario_from_client(scenario, ACK | PSH, MESSAGE); /* a bare ACK costs less */
        segment.to.port++;
        feeder_add(feeder, segment, false, 0, 0);
        break;
    }
}
