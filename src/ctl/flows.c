#include "ctl/command.h"

static int run(const struct invocation *invocation)
{
    return command_relay(invocation,
                         (struct control_request){.client = command_option(invocation, "client")});
}

const struct command command_flows = {
    .name = "flows",
    .usage = "[SERVICE] [--client ADDRESS]",
    .summary = "list tracked connections and their dies",
    .details = "The table is read as the list is printed, so a connection that begins or ends\n"
               "meanwhile may be missed.\n",
    .examples = "dielbctl flows web --client 198.51.100.7\n"
                "dielbctl flows --json | jq '.flows[] | select(.pending)'\n",
    .options = {{"client", "ADDRESS", "only this client, or those in a prefix"}},
    .max_operands = 1,
    .json = true,
    .run = run,
};
