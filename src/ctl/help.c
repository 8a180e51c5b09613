#include "ctl/help.h"

#include <ctype.h>
#include <string.h>

#include "ctl/arguments.h"

static const struct command_option json_option = {"json", NULL, "print JSON, for scripts"};

static void print_option(FILE *stream, const struct command_option *option)
{
    char label[64];

    snprintf(label, sizeof(label), "--%s %s", option->name, option->value ? option->value : "");
    fprintf(stream, "  %-17s %s\n", label, option->help);
}

static void print_examples(FILE *stream, const char *lines)
{
    fputs("\nExamples:\n", stream);
    while (*lines) {
        size_t length = strcspn(lines, "\n");

        fprintf(stream, "  %.*s\n", (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void print_program(FILE *stream)
{
    fputs("Usage: dielbctl [--socket PATH] [COMMAND] [ARGUMENT...]\n\n"
          "Shows and controls dielb, the die-aware load balancer.\n\nCommands:\n",
          stream);
    for (size_t i = 0; arguments_commands[i]; i++)
        fprintf(stream, "  %-10s %s\n", arguments_commands[i]->name,
                arguments_commands[i]->summary);
    fputs("\nOptions:\n", stream);
    print_option(stream, &(struct command_option){
                             "socket", "PATH", "the daemon's socket (" CONTROL_DEFAULT_PATH ")"});
    print_option(stream, &json_option);
    print_option(stream, &(struct command_option){"help", NULL, "this text, or a command's"});
    print_option(stream, &(struct command_option){"version", NULL, "print the version"});
    print_examples(stream, "dielbctl\n"
                           "dielbctl drain web 2 --wait --timeout 5m\n"
                           "dielbctl trace --client 198.51.100.0/24\n");
    fputs("\nExit status: 0 done, 1 failed, 2 wrong usage, 3 daemon not reachable.\n"
          "See 'dielbctl COMMAND --help' and dielbctl(8).\n",
          stream);
}

/* Breaks a long line before a bracket. */
static void print_usage(FILE *stream, const struct command *command)
{
    int indent = fprintf(stream, "Usage: dielbctl %s", command->name), column = indent;

    for (const char *part = command->usage; part && *part;) {
        const char *next = strstr(part, " [");
        int length = (int)(next ? (size_t)(next - part) : strlen(part));

        if (column + 1 + length > HELP_COLUMNS)
            column = fprintf(stream, "\n%*s", indent, "") - 1;
        column += fprintf(stream, " %.*s", length, part);
        part = next ? next + 1 : NULL;
    }
    fputc('\n', stream);
}

static void print_command(FILE *stream, const struct command *command)
{
    print_usage(stream, command);
    fprintf(stream, "\n%c%s.\n", toupper((unsigned char)command->summary[0]), command->summary + 1);
    if (command->details)
        fprintf(stream, "\n%s", command->details);
    if (command->options[0].name || command->json)
        fputs("\nOptions:\n", stream);
    for (size_t i = 0; i < COMMAND_OPTIONS && command->options[i].name; i++)
        print_option(stream, &command->options[i]);
    if (command->json)
        print_option(stream, &json_option);
    if (command->examples)
        print_examples(stream, command->examples);
}

void help_print(FILE *stream, const struct command *command)
{
    if (command)
        print_command(stream, command);
    else
        print_program(stream);
}
