#include "config/config.h"
#include "ctl/command.h"

static int run(const struct invocation *invocation)
{
    struct control_request request = {.die = invocation->operands[1],
                                      .value = invocation->operands[2]};
    struct error error;
    int weight;

    if (config_parse_weight(request.value, &weight, &error) < 0)
        return command_misuse(invocation, "%s", error.text);
    return command_relay(invocation, request);
}

const struct command command_weight = {
    .name = "weight",
    .usage = "SERVICE DIE N|auto",
    .summary = "fix a die's weight, or let dielb learn it",
    .details = "N is 0 to 1000; 0 takes no new connections. Among automatic weights the fastest\n"
               "die has 100. '*' is every service that has the die. The weight lasts until a\n"
               "reload changes that die's weight in the file.\n",
    .examples = "dielbctl weight web 2 50\n"
                "dielbctl weight '*' 2 auto\n",
    .min_operands = 3,
    .max_operands = 3,
    .run = run,
};
