#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "ctl/beacon.h"
#include "ctl/wait.h"
#include "report/emit.h"
#include "report/report.h"

enum {
    /* A caller with a grace has a deadline of its own, so a frozen daemon is given up sooner. */
    SHORTEST_SILENCE_MS = 1000,
    FOLLOW_INTERVAL_MS = 200,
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

/* Returns only on a failure, with the device gone. */
static int follow(const struct invocation *invocation, const struct control_request *question,
                  struct wait_limits limits, const char *name)
{
    struct beacon beacon;
    struct error error, why;
    int code = beacon_open(&beacon, name, &error);

    for (int was_ready = -1; code == 0; usleep(FOLLOW_INTERVAL_MS * 1000)) {
        int ready = wait_until(invocation, question, limits, &why) == 0;

        code = beacon_set(&beacon, ready, &error);
        if (code == 0 && ready != was_ready)
            log_line(ready ? LOG_INFO : LOG_WARNING, "%s is %s%s", name,
                     ready ? "up" : "down: ", ready ? "" : why.text);
        was_ready = ready;
    }
    beacon_close(&beacon);
    return code == -EINVAL ? command_misuse(invocation, "--link: %s", error.text)
                           : command_fail("%s", error.text);
}

static int run(const struct invocation *given)
{
    struct control_request question = {.command = "ready", .service = given->operands[0]};
    struct invocation invocation = *given;
    const char *link = command_option(given, "link");
    struct wait_limits limits = {0};
    struct error error;
    int result;

    if (!command_duration(given, "grace", &limits.grace_ms))
        return EXIT_USAGE;
    if (limits.grace_ms)
        invocation.daemon.timeout_ms =
            limits.grace_ms > SHORTEST_SILENCE_MS ? limits.grace_ms : SHORTEST_SILENCE_MS;
    if (link && given->json)
        return command_misuse(given, "--link does not go with --json");
    if (link)
        return follow(&invocation, &question, limits, link);
    result = wait_until(&invocation, &question, limits, &error);
    if (given->json && (result == 0 || result == -EAGAIN))
        return print_json(result == 0, result == 0 ? "" : error.text);
    return command_outcome(given, result, &error);
}

const struct command command_ready = {
    .name = "ready",
    .usage = "[SERVICE] [--grace T] [--link NAME]",
    .summary = "exit 0 if the service, or every service, can be served",
    .details = "Otherwise it says why and exits 1, or 3 if the daemon is not reachable.\n"
               "Forwarding outlives the daemon, so give keepalived and BIRD scripts a grace\n"
               "longer than a restart takes.\n"
               "With --link it goes on running, and holds a network device that is up while\n"
               "the answer is yes. BIRD announces a route by that device.\n",
    .examples = "dielbctl ready web --grace 15s\n"
                "dielbctl ready web --grace 15s --link up-web\n",
    .options = {{"grace", "T", "keep trying for T while the daemon is not reachable"},
                {"link", "NAME", "keep a new device of this name up while ready"}},
    .max_operands = 1,
    .json = true,
    .run = run,
};
