/* The control socket: dielbctl's requests, carried out on the balancer. */
#pragma once

#include <ev.h>

#include "daemon/balancer.h"

struct commands;

/*
 * Takes the socket, for root alone, or fails with -EADDRINUSE if a daemon has it. So call this
 * before touching the kernel's state. Clients wait until commands_serve.
 */
int commands_open(const char *path, struct commands **commands, struct error *error);
/*
 * At start and on reload; a failure changes nothing. NULL is the group "dielb" if there is one.
 * Changing to another group takes CAP_CHOWN.
 */
int commands_set_group(struct commands *commands, const char *group, struct error *error);
void commands_serve(struct commands *commands, struct ev_loop *loop, struct balancer *balancer);
/* Closes traces, so call it while the balancer still exists. Takes NULL. */
void commands_close(struct commands *commands);
