#include <unistd.h>

#include "ctl/arguments.h"
#include "ctl/help.h"
#include "report_check.h"

static char complaint[1024];

/* Runs a line of words against a socket that does not exist, and keeps what it complained of. */
static int dielbctl(const char *line)
{
    char words[256], *rest = words, *argv[16] = {0};
    int argc = 0, status, saved = dup(STDERR_FILENO);
    struct invocation invocation;
    FILE *errors = tmpfile();

    assert_non_null(errors);
    snprintf(words, sizeof(words), "dielbctl --socket /dev/null/socket %s", line);
    while (rest && *rest)
        argv[argc++] = strsep(&rest, " ");
    dup2(fileno(errors), STDERR_FILENO);
    status = arguments_parse(argc, argv, &invocation);
    if (status == ARGUMENTS_RUN)
        status = invocation.command->run(&invocation);
    dup2(saved, STDERR_FILENO);
    close(saved);
    memset(complaint, 0, sizeof(complaint));
    assert_true(pread(fileno(errors), complaint, sizeof(complaint) - 1, 0) >= 0);
    fclose(errors);
    return status;
}

static void wrong_usage_exits_2_and_names_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"stauts", "did you mean 'status'"},
        {"drain web 0 --wiat", "did you mean 'wait'"},
        {"drain web", "usage: dielbctl drain SERVICE DIE"},
        {"drain web 0 --timeout 1s", "--timeout needs --wait"},
        {"drain web 0 --wait=1", "takes no value"},
        {"drain --help=1", "'--help=1' takes no value"},
        {"drain web 0 --wait --timeout soon", "'soon'"},
        {"status a b", "unexpected argument 'b'"},
        {"status \xff", "not valid UTF-8"},
        {"trace --count", "needs a value"},
        {"trace --count 0", "--count is '0'"},
        {"top --interval 1ms", "100ms to 1h"},
        {"weight web 0 1001", "0 to 1000"},
        {"policy web fastest", "round-robin"},
        {"reload --json", "does not take --json"},
        {"\x1b[2J", "'\\x1b[2J'"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(dielbctl(cases[i][0]), EXIT_USAGE);
        assert_has(complaint, cases[i][1]);
    }
}

static void no_daemon_exits_3_and_says_that_forwarding_goes_on(void **state)
{
    static const char *const lines[] = {"",
                                        "--json",
                                        "top",
                                        "flows",
                                        "drain * 0 --wait",
                                        "ready --grace 10ms --json",
                                        "bypass",
                                        "weight -- -a 0 auto"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        assert_int_equal(dielbctl(lines[i]), EXIT_UNREACHABLE);
        assert_has(complaint, "forwarding goes on");
    }
}

static void assert_help_fits(const struct command *command)
{
    char text[4096] = "";
    FILE *stream = fmemopen(text, sizeof(text), "w");

    help_print(stream, command);
    fclose(stream);
    assert_has(text, "\nExamples:\n  dielb");
    if (longest_line(text) > HELP_COLUMNS)
        fail_msg("wider than 80 columns: %s", text);
}

static void help_has_examples_and_fits_80_columns(void **state)
{
    (void)state;
    assert_help_fits(NULL);
    for (size_t i = 0; arguments_commands[i]; i++)
        assert_help_fits(arguments_commands[i]);
}

static void manual_and_completion_have_every_command_and_option(void **state)
{
    char *manual = read_text(SOURCE_DIR "/man/dielbctl.8");
    char *completion = read_text(SOURCE_DIR "/tools/package/dielbctl.bash");

    (void)state;
    for (size_t i = 0; arguments_commands[i]; i++) {
        const struct command *command = arguments_commands[i];

        assert_mentions(manual, "\n.It Cm ", command->name, "");
        for (size_t j = 0; j < COMMAND_OPTIONS && command->options[j].name; j++) {
            assert_mentions(manual, "Fl -", command->options[j].name, "");
            if (command->options[j].value)
                assert_mentions(completion, "|", command->options[j].name, "");
        }
    }
    free(manual);
    free(completion);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_usage_exits_2_and_names_the_cause),
        cmocka_unit_test(no_daemon_exits_3_and_says_that_forwarding_goes_on),
        cmocka_unit_test(help_has_examples_and_fits_80_columns),
        cmocka_unit_test(manual_and_completion_have_every_command_and_option),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
