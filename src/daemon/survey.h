/* What this machine has to offer a config, and whether that is enough. Changes nothing. */
#pragma once

#include "dataplane/dataplane.h"
#include "host/route.h"
#include "topology/topology.h"

struct survey {
    struct host_port *ports;
    const char **port_interfaces; /* each port's interface, as the config names it */
    size_t port_count;
    const char **missing; /* interfaces that have gone away since the start */
    size_t missing_count;
    struct host_address *addresses;
    size_t address_count;
    struct topology *topology; /* NULL unless a service is in local mode */
};

uint64_t survey_capabilities(const struct config *config);

/* For a config that is about to take effect. */
int survey_take(struct survey *survey, const struct config *config, const char *path,
                struct host *host, struct error *error);
/* For the config in effect, after devices or addresses have changed. A failure keeps the
 * earlier picture, since a port that is left out loses its programs. */
int survey_refresh(struct survey *survey, const struct config *config, struct host *host,
                   struct error *error);
void survey_free(struct survey *survey);

/* All but `accounts`. */
struct dataplane_needs survey_needs(const struct survey *survey, const struct config *config);
/* Whether a wildcard of that family stands for the address. */
bool survey_is_public(const struct host_address *address, int family);
bool survey_has_interface(const struct survey *survey, int ifindex);
