/* bypass, and resume, which undoes it. */
#include "ctl/command.h"

const struct command command_bypass = {
    .name = "bypass",
    .usage = "[SERVICE]",
    .summary = "leave new connections to the kernel; open ones go on",
    .details = "Without SERVICE it applies to all. It lasts across reloads and restarts, until\n"
               "'dielbctl resume'.\n",
    .examples = "dielbctl bypass web\n",
    .max_operands = 1,
    .run = command_relay_plain,
};

const struct command command_resume = {
    .name = "resume",
    .usage = "[SERVICE]",
    .summary = "end a bypass",
    .details = "Without SERVICE it applies to all.\n",
    .examples = "dielbctl resume web\n",
    .max_operands = 1,
    .run = command_relay_plain,
};
