/* drain, and enable, which undoes it. */
#include <errno.h>

#include "ctl/wait.h"

enum {
    RESTART_GRACE_MS = 30000
};

/* With --wait, goes on to ask `question` about the die. */
static int change(const struct invocation *invocation, bool force, const char *question)
{
    struct control_request request = {
        .service = invocation->operands[0], .die = invocation->operands[1], .force = force};
    struct wait_limits limits = {WAIT_FOREVER, RESTART_GRACE_MS};
    bool wait = command_option(invocation, "wait");
    struct error error;
    int result;

    if (!wait && command_option(invocation, "timeout"))
        return command_misuse(invocation, "--timeout needs --wait");
    if (!command_duration(invocation, "timeout", &limits.total_ms))
        return EXIT_USAGE;
    result = command_relay(invocation, request);
    if (result != EXIT_DONE || !wait)
        return result;
    request.command = question;
    result = wait_until(invocation, &request, limits, &error);
    if (result == -EAGAIN)
        return command_fail("timed out after %s: %s", command_option(invocation, "timeout"),
                            error.text);
    return command_outcome(invocation, result, &error);
}

static int drain(const struct invocation *invocation)
{
    return change(invocation, command_option(invocation, "force"), "drained");
}

static int enable(const struct invocation *invocation)
{
    return change(invocation, false, "up");
}

const struct command command_drain = {
    .name = "drain",
    .usage = "SERVICE DIE [--wait [--timeout T]] [--force]",
    .summary = "give a die no new connections, and let its open ones finish",
    .details = "'*' is every service that has the die. The drain lasts across reloads and\n"
               "restarts, and past a timeout, until 'dielbctl enable'.\n",
    .examples = "dielbctl drain web 2\n"
                "dielbctl drain '*' 2 --wait --timeout 5m && systemctl restart web@2\n",
    .options = {{"wait", NULL, "return when the die has no connections"},
                {"timeout", "T", "fail if that takes longer than T, such as 30s"},
                {"force", NULL, "drain even a service's last healthy die"}},
    .min_operands = 2,
    .max_operands = 2,
    .run = drain,
};

const struct command command_enable = {
    .name = "enable",
    .usage = "SERVICE DIE [--wait [--timeout T]]",
    .summary = "end a drain",
    .details = "'*' is every service that has the die.\n",
    .examples = "dielbctl enable '*' 2 --wait --timeout 30s\n",
    .options = {{"wait", NULL, "return when the die is healthy"},
                {"timeout", "T", "fail if that takes longer than T, such as 30s"}},
    .min_operands = 2,
    .max_operands = 2,
    .run = enable,
};
