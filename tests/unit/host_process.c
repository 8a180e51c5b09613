#include <sys/prctl.h>

#include "host/kernel.h"
#include "host/privilege.h"
#include "host_lab.h"

static void the_kernel_version_is_compared(void **state)
{
    struct host_kernel kernel = host_kernel();
    char start[32];

    (void)state;
    snprintf(start, sizeof(start), "%u.%u", kernel.major, kernel.minor);
    assert_memory_equal(kernel.release, start, strlen(start));
    assert_true(host_kernel_at_least(kernel.major, kernel.minor));
    assert_true(host_kernel_at_least(kernel.major - 1, kernel.minor + 1));
    assert_false(host_kernel_at_least(kernel.major, kernel.minor + 1));
}

static void settings_are_read(void **state)
{
    long values[3];

    lab_enter(state);
    lab_run("sysctl -qw net.ipv4.ip_local_port_range='2000 3000'");
    assert_true(host_sysctl("net.ipv4.ip_local_port_range", values, 2));
    assert_true(values[0] == 2000 && values[1] == 3000);
    assert_false(host_sysctl("net.ipv4.ip_local_port_range", values, 3));
    assert_false(host_sysctl("net.ipv4.no_such_setting", values, 1));
}

/* Comes last, as there is no way back. */
static void only_the_named_capabilities_are_kept(void **state)
{
    uint64_t keep = HOST_CAPABILITY(CAP_NET_ADMIN) | HOST_CAPABILITY(CAP_BPF);
    struct error error;

    (void)state;
    assert_string_equal(host_capabilities_text(keep).text, "CAP_NET_ADMIN, CAP_BPF");
    if (host_missing_capabilities(keep | HOST_CAPABILITY(CAP_SETPCAP)))
        skip();
    assert_int_equal(host_keep_capabilities(keep, &error), 0);
    assert_int_equal(host_missing_capabilities(UINT64_MAX), ~keep);
    assert_int_equal(prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L), 1);
    lab_run("test $(grep -cE '^Cap(Prm|Eff|Bnd):.0*8000001000$' /proc/$PPID/status) = 3");

    assert_int_equal(host_keep_capabilities(keep | HOST_CAPABILITY(CAP_SYS_ADMIN), &error), 0);
    assert_false(host_has_capability(CAP_SYS_ADMIN));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_version_is_compared),
        lab_test(settings_are_read),
        cmocka_unit_test(only_the_named_capabilities_are_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
