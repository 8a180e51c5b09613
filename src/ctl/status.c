#include <sys/ioctl.h>
#include <unistd.h>

#include "ctl/command.h"

static int run(const struct invocation *invocation)
{
    struct winsize terminal = {0};

    /* Fails in a pipe, where a width of 0 keeps each die on one line for grep. */
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
    return command_relay(invocation, (struct control_request){.width = terminal.ws_col});
}

const struct command command_status = {
    .name = "status",
    .usage = "[SERVICE]",
    .summary = "show each die, and why it has its state and weight (the default)",
    .details = "PENDING counts connections that wait for an answer, OPEN those that are open,\n"
               "and TOTAL all that the die was given. A * marks what was set by hand.\n",
    .examples = "dielbctl status web\n"
                "dielbctl status --json | jq '.services[].dies[] | select(.state != \"up\")'\n",
    .max_operands = 1,
    .json = true,
    .run = run,
};
