#pragma once

#include "ctl/command.h"

enum {
    HELP_COLUMNS = 80
};

/* For one command, or for the program if `command` is NULL. */
void help_print(FILE *stream, const struct command *command);
