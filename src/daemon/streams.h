/* Replies too long to make at once. Each reads the balancer only as fast as its client reads. */
#pragma once

#include "control/server.h"
#include "daemon/balancer.h"

int streams_flows(struct balancer *balancer, const struct control_request *request,
                  struct control_reply *reply, struct error *error);
int streams_trace(struct balancer *balancer, const struct control_request *request,
                  struct control_reply *reply, struct error *error);
void streams_metrics(const struct snapshot *snapshot, struct control_reply *reply);
