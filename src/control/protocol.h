/*
 * The control socket. A client sends one request, a line of JSON, and reads frames until one of
 * them ends the reply, so a reply that was cut short never passes for a whole one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/un.h>

#include "base/error.h"

#define CONTROL_DEFAULT_PATH "/run/dielb/control.sock"

enum {
    CONTROL_VERSION = 1,
    CONTROL_REQUEST_BYTES = 2048,
};

/* What the operator typed; the daemon validates it. Texts are borrowed, and NULL if not given. */
struct control_request {
    const char *command, *service, *die;
    const char *value;  /* a weight or a policy */
    const char *client; /* an address or prefix */
    uint32_t count;     /* records to send; 0 for all */
    uint16_t width;     /* of the terminal; 0 for none */
    bool force, json;
};

enum control_frame_type {
    CONTROL_OUTPUT = 'O', /* for standard output */
    CONTROL_NOTICE = 'N', /* a line for standard error */
    CONTROL_DONE = 'D',
    /* These three carry the reason. */
    CONTROL_FAILED = 'F',
    CONTROL_INVALID = 'I', /* the request was wrong */
    CONTROL_NOT_YET = 'Y', /* what was asked about is not so now */
};

/* In host order, and followed by `size` bytes. */
struct control_frame {
    uint32_t type, size;
};

struct json_t;

int control_address(const char *path, struct sockaddr_un *address, struct error *error);

/* Returns the size of the line, with its newline. */
int control_request_encode(const struct control_request *request, char line[CONTROL_REQUEST_BYTES],
                           struct error *error);
/* The request's texts point into `*owner`, which goes to json_decref even after a failure. */
int control_request_decode(const char *line, size_t size, struct control_request *request,
                           struct json_t **owner, struct error *error);
