#include "ctl/command.h"

const struct command command_reload = {
    .name = "reload",
    .summary = "apply the config file, or say why not and change nothing",
    .examples = "dielbd --check && dielbctl reload\n",
    .run = command_relay_plain,
};
