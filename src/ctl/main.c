#include <locale.h>

#include "ctl/arguments.h"

int main(int argc, char **argv)
{
    struct invocation invocation;
    int status;

    /* Characters only: numbers keep their decimal point, for scripts. */
    setlocale(LC_CTYPE, "");
    status = arguments_parse(argc, argv, &invocation);
    if (status == ARGUMENTS_RUN)
        status = invocation.command->run(&invocation);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE)
        return command_fail("cannot write to standard output");
    return status;
}
