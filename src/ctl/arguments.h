/* From the command line to a command that is ready to run. */
#pragma once

#include "ctl/command.h"

/* Ends in NULL. */
extern const struct command *const arguments_commands[];

enum {
    ARGUMENTS_RUN = -1
};

/* Returns ARGUMENTS_RUN, or an exit status after printing help, the version or a complaint. */
int arguments_parse(int argc, char **argv, struct invocation *invocation);
