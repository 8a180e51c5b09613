#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/log.h"

static void a_storm_is_counted_and_hides_no_error(void **state)
{
    FILE *original = stderr;
    char *text;
    size_t size;

    (void)state;
    stderr = open_memstream(&text, &size);
    log_flush();
    for (int i = 0; i < 2000; i++)
        log_warning("storm");
    log_error("reload failed");
    log_flush();
    fclose(stderr);
    stderr = original;
    assert_non_null(strstr(text, "storm\nreload failed\n1500 more lines were not logged\n"));
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_storm_is_counted_and_hides_no_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
