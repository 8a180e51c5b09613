#include "ctl/command.h"

const struct command command_names = {
    .name = "names",
    .usage = "[SERVICE]",
    .summary = "list the services, or a service's dies, one to a line",
    .details = "'*' lists the dies of every service in turn.\n",
    .examples = "dielbctl names web | while read -r die; do dielbctl enable web \"$die\"; done\n",
    .max_operands = 1,
    .json = true,
    .run = command_relay_plain,
};
