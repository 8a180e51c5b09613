#include "ctl/command.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>

const char *command_option(const struct invocation *invocation, const char *name)
{
    const struct command_option *options = invocation->command->options;

    for (size_t i = 0; i < COMMAND_OPTIONS && options[i].name; i++)
        if (strcmp(options[i].name, name) == 0)
            return invocation->values[i];
    assert(!"the command has no such option");
    return NULL;
}

__attribute__((format(printf, 1, 0))) static void complain(const char *format, va_list arguments)
{
    fflush(stdout);
    fputs("dielbctl: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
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

    request.json = invocation->json;
    result = control_ask(&invocation->daemon, &request, print, NULL, &error);
    return command_outcome(invocation, result, &error);
}

int command_print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
    return EXIT_DONE;
}
