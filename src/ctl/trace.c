#include "ctl/command.h"

static int run(const struct invocation *invocation)
{
    struct control_request request = {.client = command_option(invocation, "client")};

    if (!command_count(invocation, &request.count))
        return EXIT_USAGE;
    return command_relay(invocation, request);
}

const struct command command_trace = {
    .name = "trace",
    .usage = "[SERVICE] [--client PREFIX] [--count N]",
    .summary = "watch choices, drops and fallbacks, with the reason for each",
    .details = "A choice lists the dies compared, as DIE(pPENDING cCONNECTIONS wWEIGHT).\n"
               "A slow reader loses records, and is told how many on standard error.\n"
               "With --json each record is one line.\n",
    .examples = "dielbctl trace web --count 20\n"
                "dielbctl trace --client 198.51.100.0/24 --json\n",
    .options = {{"client", "PREFIX", "only clients in this prefix, or this one address"},
                {"count", "N", "stop after N records"}},
    .max_operands = 1,
    .json = true,
    .run = run,
};
