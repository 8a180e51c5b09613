#include "ctl/command.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "config/config.h"
#include "report/escape.h"

const char *command_option(const struct invocation *invocation, const char *name)
{
    const struct command_option *options = invocation->command->options;

    for (size_t i = 0; i < COMMAND_OPTIONS && options[i].name; i++)
        if (strcmp(options[i].name, name) == 0)
            return invocation->values[i];
    assert(!"the command has no such option");
    return NULL;
}

bool command_duration(const struct invocation *invocation, const char *name, uint32_t *ms)
{
    const char *text = command_option(invocation, name);
    struct error error;

    if (!text || config_parse_duration(text, ms, &error) == 0)
        return true;
    command_misuse(invocation, "--%s: %s", name, error.text);
    return false;
}

bool command_count(const struct invocation *invocation, uint32_t *count)
{
    const char *text = command_option(invocation, "count");
    long long value;
    char *end;

    if (!text)
        return true;
    value = strtoll(text, &end, 10);
    if (*end || value < 1 || value > UINT32_MAX) {
        command_misuse(invocation, "--count is '%s'; 1 to %u is accepted", text, UINT32_MAX);
        return false;
    }
    *count = (uint32_t)value;
    return true;
}

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list arguments)
{
    struct buffer out = {0};
    char text[4096], *rest = text;

    vsnprintf(text, sizeof(text), format, arguments);
    buffer_text(&out, "dielbctl: ");
    /* A complaint may quote a name, or what a server said. */
    while (rest) {
        escape_text(&out, strsep(&rest, "\n"));
        buffer_text(&out, "\n");
    }
    fflush(stdout);
    fwrite(out.bytes, 1, out.size, stderr);
    buffer_free(&out);
}

int command_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    complain(format, arguments);
    va_end(arguments);
    return EXIT_FAILED;
}

int command_misuse(const struct invocation *invocation, const char *format, ...)
{
    const struct command *command = invocation->command;
    va_list arguments;

    va_start(arguments, format);
    complain(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'dielbctl %s%s--help'.\n", command ? command->name : "",
            command ? " " : "");
    return EXIT_USAGE;
}

int command_outcome(const struct invocation *invocation, int result, const struct error *error)
{
    switch (result) {
    case 0:
        return EXIT_DONE;
    case -EINVAL:
        return command_misuse(invocation, "%s", error->text);
    case -EACCES:
        command_fail("%s\nRun as root, or join the group that owns the socket.", error->text);
        return EXIT_UNREACHABLE;
    case -ENOTCONN:
    case -ETIMEDOUT:
        command_fail("%s\nIf dielb was loaded, forwarding goes on without the daemon, with the "
                     "last weights\nand health. 'dielbd --unload' ends it.",
                     error->text);
        return EXIT_UNREACHABLE;
    default:
        return command_fail("%s", error->text);
    }
}

static bool print(void *context, enum control_frame_type type, const char *bytes, size_t size)
{
    (void)context;
    if (type == CONTROL_NOTICE) {
        command_fail("%.*s", (int)size, bytes);
        return true;
    }
    return fwrite(bytes, 1, size, stdout) == size && fflush(stdout) == 0;
}

int command_relay(const struct invocation *invocation, struct control_request request)
{
    struct error error;
    int result;

    request.command = invocation->command->name;
    request.service = invocation->operands[0];
    request.json = invocation->json;
    result = control_ask(&invocation->daemon, &request, print, NULL, &error);
    return command_outcome(invocation, result, &error);
}

int command_relay_plain(const struct invocation *invocation)
{
    return command_relay(invocation, (struct control_request){0});
}

int command_print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
    return EXIT_DONE;
}
