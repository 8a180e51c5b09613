/* The inside of the balancer, for the files that implement balancer.h. */
#pragma once

#include <ev.h>

#include "daemon/alarm.h"
#include "daemon/balancer.h"
#include "daemon/reclaim.h"
#include "daemon/sensors.h"

/* The parts of a config that others own: the metrics port and the socket's group. */
struct balancer_extras {
    /* The last step that may refuse a config, so a failure must change nothing. */
    int (*apply)(void *context, const struct config *config, struct error *error);
    void *context;
};

struct balancer {
    struct ev_loop *loop;
    const char *config_path;
    struct balancer_extras extras;
    struct model model;
    struct sensors sensors;
    struct reclaim reclaim;
    struct alarms alarms;
    struct balancer_trace *traces;
    bool last_reload_successful;

    ev_timer tick, scan, publish_soon;
    ev_io host_events;
    unsigned host_changes; /* not yet acted on */
    uint64_t ticks, next_resize_step_ms, next_route_check_ms;
    uint64_t device_retry_ms; /* 0: the programs follow the model */
    size_t next_weighed;
};

/* Takes `config` over, also when it fails. */
int balancer_open(struct balancer *balancer, struct config *config, const char *pin_dir,
                  struct error *error);
void balancer_close(struct balancer *balancer);
/* The error for a config that needs capabilities that were given up. */
int balancer_ask_for_restart(uint64_t missing, struct error *error);
/* Makes the programs follow the model at once. */
int balancer_publish(struct balancer *balancer, struct error *error);

/* The services that a name stands for, as a range. */
struct selection {
    struct service *first, *end;
};

int balancer_select(struct balancer *balancer, const char *name, struct selection *selection,
                    struct error *error);
void balancer_pump_traces(struct balancer *balancer);

/* Work that is driven by timers and by changes to the host. */
int upkeep_start(struct balancer *balancer, struct error *error);
void upkeep_stop(struct balancer *balancer);
/* `context` is the balancer. */
void upkeep_publish_soon(void *context);
/* A step of a resize loads programs. Replies and checks that are waiting go first. */
void upkeep_pause_resize(struct balancer *balancer);
/* Has balancer_follow_devices called in a while, until it succeeds. */
void upkeep_retry_devices(struct balancer *balancer);
/* Attaches to the ports that the interfaces have now, and publishes. */
int balancer_follow_devices(struct balancer *balancer, struct error *error);
