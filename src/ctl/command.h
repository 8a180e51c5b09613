/* A command of dielbctl. Its description drives parsing, help and dispatch. */
#pragma once

#include <stdio.h>

#include "control/client.h"

/* In the order of the help. Each NAME is a `const struct command command_NAME`. */
/* clang-format off */
#define COMMANDS(X) \
    X(status) \
    X(top) \
    X(flows) \
    X(trace) \
    X(drain) \
    X(enable) \
    X(bypass) \
    X(resume) \
    X(ready) \
    X(weight) \
    X(policy) \
    X(reload) \
    X(metrics) \
    X(names) \
    X(topology) \
    X(run) \
    X(tune) \
    X(doctor) \
    X(profile)
/* clang-format on */

enum exit_status {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_UNREACHABLE
};

enum {
    COMMAND_OPTIONS = 8
};

struct command_option {
    const char *name;  /* without the dashes */
    const char *value; /* such as "N"; NULL for a flag */
    const char *help;
};

struct invocation;

struct command {
    const char *name;
    const char *usage;    /* what follows the name, less --json: "[SERVICE] [--count N]" */
    const char *summary;  /* lower case, at most 66 characters */
    const char *details;  /* optional; whole lines of at most 80 characters */
    const char *examples; /* whole lines */
    struct command_option options[COMMAND_OPTIONS];
    int min_operands, max_operands;
    bool json;         /* takes --json */
    bool runs_program; /* options end at the first operand */
    /* Returns an enum exit_status. */
    int (*run)(const struct invocation *invocation);
};

struct invocation {
    const struct command *command;
    struct control_client daemon;
    bool json;
    char **operands; /* ends in NULL, so operands[0] is NULL when there is none */
    int operand_count;
    const char *values[COMMAND_OPTIONS];
};

#define COMMAND_DECLARE(name) extern const struct command command_##name;
COMMANDS(COMMAND_DECLARE)

/* The option's value, "" for a flag, or NULL if it was not given. */
const char *command_option(const struct invocation *invocation, const char *name);

/* Both leave the result as it is if the option was not given. False after complaining of a bad
 * value. */
bool command_duration(const struct invocation *invocation, const char *name, uint32_t *ms);
bool command_count(const struct invocation *invocation, uint32_t *count); /* --count */

/* Each prints "dielbctl: ..." on standard error and returns an exit status. */
int command_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int command_misuse(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* For a result of control_ask or control_ask_json; silent for 0. */
int command_outcome(const struct invocation *invocation, int result, const struct error *error);

/*
 * Sends `request` under the command's name, with the first operand as its service. Prints the
 * reply as it comes, and returns an exit status.
 */
int command_relay(const struct invocation *invocation, struct control_request request);
/* The `run` of a command that has nothing to add to the request. */
int command_relay_plain(const struct invocation *invocation);
/* Prints `value` and a newline, releases it, and returns EXIT_DONE. */
int command_print_json(json_t *value);
