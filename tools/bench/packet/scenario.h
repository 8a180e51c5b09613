/* One case to time, and the packets that make it. */
#pragma once

#include "dielb/terms.h"
#include "feeder.h"

#define TRAFFICS(X)                                                                    \
    X(TRAFFIC_BULK, "established")  /* the client acknowledges a download */           \
    X(TRAFFIC_TWO_WAY, "both ways") /* and the download itself */                      \
    X(TRAFFIC_DOWNLOAD, "replies")  /* the download alone, which takes a single die */ \
    X(TRAFFIC_REQUESTS, "requests") /* every packet changes the flow's state */        \
    X(TRAFFIC_SYN, "SYN")                                                              \
    X(TRAFFIC_FLOOD, "SYN flood")                                                      \
    X(TRAFFIC_FOREIGN, "foreign")

enum traffic {
    TRAFFICS(DIELB_AS_ENUM)
};

struct scenario {
    enum traffic traffic;
    enum mode mode;
    uint32_t flows; /* established before the timing */
    bool v6, udp, two_cpus;
    enum policy policy;
    uint32_t services, dies; /* 0: 1 and 4 */
};

struct scenario_name {
    char text[96];
};

enum {
    SCENARIO_PORT = 80,
    SCENARIO_MAX_FLOWS = 1000000
};

struct scenario_name scenario_name(const struct scenario *scenario);
uint32_t scenario_services(const struct scenario *scenario);
uint32_t scenario_dies(const struct scenario *scenario);
struct endpoint scenario_service(const struct scenario *scenario, uint32_t index);
/* The caller frees it. */
char *scenario_config(const struct scenario *scenario);

struct segment scenario_from_client(const struct scenario *scenario, uint8_t flags, size_t payload);
struct segment scenario_from_server(const struct scenario *scenario, uint8_t flags, size_t payload);

/* `replies` is whether the subject sees the server's packets. `first` is the first flow. */
void scenario_script_opening(const struct scenario *scenario, struct feeder *feeder, uint32_t first,
                             bool replies);
void scenario_script_traffic(const struct scenario *scenario, struct feeder *feeder, uint32_t first,
                             bool replies);
