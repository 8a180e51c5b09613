#include <errno.h>

#include "ctl/wait.h"
#include "report/emit.h"
#include "report/report.h"

enum {
    /* A caller with a grace has a deadline of its own, so a frozen daemon is given up sooner. */
    SHORTEST_SILENCE_MS = 1000
};

static int print_json(bool ready, const char *reason)
{
    struct buffer out = {0};

    emit_open(&out, NULL, "{");
    emit_number(&out, "version", REPORT_JSON_VERSION);
    emit_flag(&out, "ready", ready);
    emit_string(&out, "reason", reason);
    emit_close(&out, "}\n");
    fwrite(out.bytes, 1, out.size, stdout);
    buffer_free(&out);
    return ready ? EXIT_DONE : EXIT_FAILED;
}

static int run(const struct invocation *given)
{
    struct control_request question = {.command = "ready", .service = given->operands[0]};
    struct invocation invocation = *given;
    struct wait_limits limits = {0};
    struct error error;
    int result;

    if (!command_duration(given, "grace", &limits.grace_ms))
        return EXIT_USAGE;
    if (limits.grace_ms)
        invocation.daemon.timeout_ms =
            limits.grace_ms > SHORTEST_SILENCE_MS ? limits.grace_ms : SHORTEST_SILENCE_MS;
    result = wait_until(&invocation, &question, limits, &error);
    if (given->json && (result == 0 || result == -EAGAIN))
        return print_json(result == 0, result == 0 ? "" : error.text);
    return command_outcome(given, result, &error);
}

const struct command command_ready = {
    .name = "ready",
    .usage = "[SERVICE] [--grace T]",
    .summary = "exit 0 if the service, or every service, can be served",
    .details = "Otherwise it says why and exits 1, or 3 if the daemon is not reachable.\n"
               "Forwarding outlives the daemon, so give keepalived and BIRD scripts a grace\n"
               "longer than a restart takes.\n",
    .examples = "dielbctl ready web --grace 5s || birdc disable web_vip\n",
    .options = {{"grace", "T", "keep trying for T while the daemon is not reachable"}},
    .max_operands = 1,
    .json = true,
    .run = run,
};
