#include "config/config.h"
#include "ctl/command.h"

static int run(const struct invocation *invocation)
{
    struct control_request request = {.value = invocation->operands[1]};
    struct error error;
    enum policy policy;

    if (config_parse_policy(request.value, &policy, &error) < 0)
        return command_misuse(invocation, "%s", error.text);
    return command_relay(invocation, request);
}

#define AS_WORD(id, name) " " name

const struct command command_policy = {
    .name = "policy",
    .usage = "SERVICE NAME",
    .summary = "change how a service places new connections",
    .details = "'*' is every service. The policy lasts until a reload changes it in the file.\n"
               "NAME is one of:" DIELB_POLICIES(AS_WORD) "\n",
    .examples = "dielbctl policy web round-robin\n",
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
