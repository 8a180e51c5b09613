#include "ctl/command.h"

static int run(const struct invocation *invocation)
{
    return command_relay(invocation, (struct control_request){
                                         .command = "status",
                                         .service = invocation->operands[0],
                                     });
}

const struct command command_status = {
    .name = "status",
    .usage = "[SERVICE]",
    .summary = "show each die, and why it has its state and weight (the default)",
    .details = "A * marks what was set by hand with drain, weight, policy or bypass.\n",
    .examples = "dielbctl status web\n"
                "dielbctl status --json | jq '.services[].dies[] | select(.state != \"up\")'\n",
    .max_operands = 1,
    .json = true,
    .run = run,
};
