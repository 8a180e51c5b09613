#include "ctl/arguments.h"

#include <getopt.h>
#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "ctl/help.h"

#define COMMAND_ADDRESS(name) &command_##name,
const struct command *const arguments_commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};

enum {
    DAEMON_TIMEOUT_MS = 15000,
    OPTION_SOCKET = 256,
    OPTION_JSON,
    OPTION_OWN, /* plus an index into the command's options */
};

static const struct option common_options[] = {
    {"socket", required_argument, NULL, OPTION_SOCKET},
    {"json", no_argument, NULL, OPTION_JSON},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
};

static void list_options(const struct command *command, struct option *options)
{
    memcpy(options, common_options, sizeof(common_options));
    options += COUNT_OF(common_options);
    for (int i = 0; command && i < COMMAND_OPTIONS && command->options[i].name; i++)
        options[i] = (struct option){command->options[i].name, command->options[i].value != NULL,
                                     NULL, OPTION_OWN + i};
}

static int refuse_option(const struct invocation *invocation, const struct option *options,
                         const char *word)
{
    char name[64];
    struct suggestion suggestion = {.typed = name};

    if (optopt >= OPTION_SOCKET || optopt == 'h' || optopt == 'V')
        return command_misuse(invocation, "'%s' takes no value", word);
    if (optopt)
        return command_misuse(invocation, "unknown option '-%c'", optopt);
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(word + 2, "="), word + 2);
    for (; options->name; options++)
        suggest_offer(&suggestion, options->name);
    return command_misuse(invocation, "unknown option '%s'%s", word,
                          suggest_text(&suggestion).text);
}

static int parse_options(int argc, char **argv, struct invocation *invocation)
{
    const struct command *command = invocation->command;
    const char *letters = !command || command->runs_program ? "+:hV" : ":hV";
    struct option options[COUNT_OF(common_options) + COMMAND_OPTIONS + 1] = {0};
    int option;

    list_options(command, options);
    optind = 0;
    while ((option = getopt_long(argc, argv, letters, options, NULL)) != -1) {
        switch (option) {
        case OPTION_SOCKET:
            invocation->daemon.path = optarg;
            break;
        case OPTION_JSON:
            invocation->json = true;
            break;
        case 'h':
            help_print(stdout, command);
            return EXIT_DONE;
        case 'V':
            puts("dielbctl " DIELB_VERSION);
            return EXIT_DONE;
        case ':':
            return command_misuse(invocation, "'%s' needs a value", argv[optind - 1]);
        case '?':
            return refuse_option(invocation, options, argv[optind - 1]);
        default:
            invocation->values[option - OPTION_OWN] = optarg ? optarg : "";
        }
    }
    invocation->operands = argv + optind;
    invocation->operand_count = argc - optind;
    return ARGUMENTS_RUN;
}

static int find_command(const char *name, struct invocation *invocation)
{
    struct suggestion suggestion = {.typed = name};

    for (size_t i = 0; arguments_commands[i]; i++) {
        suggest_offer(&suggestion, arguments_commands[i]->name);
        if (strcmp(arguments_commands[i]->name, name) == 0) {
            invocation->command = arguments_commands[i];
            return ARGUMENTS_RUN;
        }
    }
    return command_misuse(invocation, "unknown command '%s'%s", name,
                          suggest_text(&suggestion).text);
}

static int check_operands(const struct invocation *invocation)
{
    const struct command *command = invocation->command;

    if (invocation->json && !command->json)
        return command_misuse(invocation, "%s does not take --json", command->name);
    if (invocation->operand_count < command->min_operands)
        return command_misuse(invocation, "usage: dielbctl %s %s", command->name, command->usage);
    if (!command->runs_program && invocation->operand_count > command->max_operands)
        return command_misuse(invocation, "unexpected argument '%s'",
                              invocation->operands[command->max_operands]);
    return ARGUMENTS_RUN;
}

static int print_help(struct invocation *invocation, const char *name)
{
    if (name && find_command(name, invocation) != ARGUMENTS_RUN)
        return EXIT_USAGE;
    help_print(stdout, invocation->command);
    return EXIT_DONE;
}

int arguments_parse(int argc, char **argv, struct invocation *invocation)
{
    int status;

    *invocation = (struct invocation){.daemon = {CONTROL_DEFAULT_PATH, DAEMON_TIMEOUT_MS}};
    status = parse_options(argc, argv, invocation);
    if (status != ARGUMENTS_RUN)
        return status;
    if (invocation->operand_count == 0) {
        invocation->command = &command_status;
        return ARGUMENTS_RUN;
    }
    if (strcmp(invocation->operands[0], "help") == 0)
        return print_help(invocation, invocation->operands[1]);
    status = find_command(invocation->operands[0], invocation);
    if (status == ARGUMENTS_RUN)
        status = parse_options(invocation->operand_count, invocation->operands, invocation);
    return status == ARGUMENTS_RUN ? check_operands(invocation) : status;
}
