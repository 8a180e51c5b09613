/* The control socket's file: who owns it, and who may connect. */
#pragma once

#include <sys/types.h>

#include "control/protocol.h"

struct control_listener {
    struct sockaddr_un address;
    int fd, lock_fd;
    gid_t group; /* (gid_t)-1 for the owner alone */
};

/* For the owner alone. Makes the folder, and replaces a socket that nothing listens on. */
int control_listener_open(struct control_listener *listener, const char *path, struct error *error);
/* NULL is the group "dielb", or nobody if there is none. A change takes CAP_CHOWN. */
int control_listener_set_group(struct control_listener *listener, const char *name,
                               struct error *error);
void control_listener_close(struct control_listener *listener);
