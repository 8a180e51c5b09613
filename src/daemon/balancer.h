/* The running balancer, as the control socket and the exporter see it. */
#pragma once

#include "base/error.h"
#include "report/snapshot.h"

struct balancer;

/*
 * A `service_name` of NULL or "*" is every service; a change then applies wherever the die exists.
 * An unknown name gives -ENOENT, with the names that do exist in the error.
 */

/* Valid until the loop next runs. */
int balancer_snapshot(struct balancer *balancer, const char *service_name,
                      struct snapshot *snapshot, struct error *error);
void balancer_snapshot_free(struct snapshot *snapshot);

int balancer_reload(struct balancer *balancer, struct error *error);
int balancer_drain(struct balancer *balancer, const char *service_name, const char *die_name,
                   bool force, struct error *error);
int balancer_enable(struct balancer *balancer, const char *service_name, const char *die_name,
                    struct error *error);
/* `weight` is 0 to MAX_WEIGHT, or WEIGHT_AUTO. */
int balancer_set_weight(struct balancer *balancer, const char *service_name, const char *die_name,
                        int weight, struct error *error);
int balancer_set_policy(struct balancer *balancer, const char *service_name, enum policy policy,
                        struct error *error);
int balancer_set_bypass(struct balancer *balancer, const char *service_name, bool bypass,
                        struct error *error);
/* 0 if every named service can be served; else -EAGAIN, and the error says which and why. */
int balancer_ready(struct balancer *balancer, const char *service_name, struct error *error);

struct balancer_filter {
    char service[MAX_NAME_BYTES + 1]; /* "" for all */
    struct prefix client;             /* family 0 for all */
};

int balancer_check_filter(struct balancer *balancer, const struct balancer_filter *filter,
                          struct error *error);

/* Visits the next few thousand slots, from a `*cursor` that starts at 0. False at the end. */
typedef void balancer_flow_fn(void *context, const struct snapshot_flow *flow);
bool balancer_walk_flows(struct balancer *balancer, const struct balancer_filter *filter,
                         uint64_t *cursor, balancer_flow_fn *visit, void *context);

/* The packet path reports only while a trace is open. `visit` must not close a trace. */
struct balancer_trace;
typedef void balancer_trace_fn(void *context, const struct snapshot_trace *trace);
struct balancer_trace *balancer_trace_open(struct balancer *balancer,
                                           const struct balancer_filter *filter,
                                           balancer_trace_fn *visit, void *context);
void balancer_trace_close(struct balancer_trace *trace);
