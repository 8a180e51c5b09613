#pragma once

#include "ctl/command.h"

/* For one command, or for the program if `command` is NULL. */
void help_print(FILE *stream, const struct command *command);
