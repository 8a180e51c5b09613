#include <sys/stat.h>

#include "probe/procfs.h"
#include "probe_workers.h"

static char cgroup[100];

static int begin_server(void)
{
    begin_scans();
    return listen_on(SERVER, SOCK_STREAM);
}

static void expect_no_stall(int scans)
{
    while (scans--) {
        scan();
        assert_false(found.items[0].stalled);
    }
}

static void expect_stall(const char *word)
{
    SCAN_UNTIL(strstr(found.items[0].stall_cause, word));
    assert_true(found.items[0].stalled);
}

static void a_stopped_worker_stalls_until_it_continues(void **state)
{
    int fd = begin_server();
    pid_t worker = start_worker(fd);

    (void)state;
    SCAN_UNTIL(served_by(fd, worker));
    expect_no_stall(12);
    kill(worker, SIGSTOP);
    waitpid(worker, NULL, WUNTRACED);
    for (int i = 0; i < 6; i++) /* 1.5 s */
        scan();
    assert_non_null(strstr(found.items[0].stall_cause, "stopped"));
    kill(worker, SIGCONT);
    SCAN_UNTIL(!found.items[0].stalled);
}

static void one_running_worker_is_enough(void **state)
{
    int fd = begin_server();
    pid_t worker = start_worker(fd);

    (void)state;
    SCAN_UNTIL(served_by(fd, worker));
    kill(worker, SIGSTOP);
    expect_stall("stopped");
    start_worker(fd);
    SCAN_UNTIL(found.items[0].worker_count == 2 && !found.items[0].stalled);
    expect_no_stall(12);
}

static void a_blocked_worker_stalls_once_clients_wait(void **state)
{
    int fd = begin_server();
    pid_t worker = start_sleeper();

    (void)state;
    SCAN_UNTIL(served_by(fd, worker));
    expect_no_stall(12);
    connect_to(SERVER, SOCK_STREAM);
    expect_no_stall(3);
    expect_stall("stuck");
}

static void a_worker_that_accepts_now_and_then_does_not(void **state)
{
    int fd = begin_server();
    int cue[2];
    char byte = 0;

    (void)state;
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, cue), errno);
    if (!start_child()) {
        while (read(cue[1], &byte, 1) == 1 && accept(fd, NULL, NULL) >= 0)
            send(cue[1], &byte, 1, 0);
        _exit(1);
    }
    SCAN_UNTIL(found.items[0].worker_count);
    for (int round = 0; round < 8; round++) {
        connect_to(SERVER, SOCK_STREAM);
        connect_to(SERVER, SOCK_STREAM); /* so the queue only ever grows */
        send(cue[0], &byte, 1, 0);
        assert_int_equal(read(cue[0], &byte, 1), 1);
        expect_no_stall(3);
    }
}

static bool set_control(const char *name, int number, const char *text)
{
    char path[160];

    snprintf(path, sizeof(path), "%s/%s", cgroup, name);

    FILE *file = fopen(path, "r+");
    if (!file)
        return false;
    if (text)
        fputs(text, file);
    else
        fprintf(file, "%d", number);
    return fclose(file) == 0;
}

static bool enter_cgroup(const char *hierarchy, pid_t pid)
{
    snprintf(cgroup, sizeof(cgroup), "/sys/fs/cgroup%s", hierarchy);

    char text[8];
    if (!procfs_read(text, sizeof(text), "%s/cgroup.procs", cgroup))
        return false;
    snprintf(cgroup, sizeof(cgroup), "/sys/fs/cgroup%s/dielb-test-%d", hierarchy, pid);
    return mkdir(cgroup, 0755) == 0 && set_control("cgroup.procs", pid, NULL);
}

static int leave_cgroup(void **state)
{
    if (!strstr(cgroup, "dielb-test"))
        return end_scans(state);
    set_control("freezer.state", 0, "THAWED");
    end_scans(state);
    rmdir(cgroup);
    return 0;
}

static void a_frozen_cgroup_stalls(void **state)
{
    pid_t worker = start_worker(begin_server());

    (void)state;
    if (!enter_cgroup("", worker) && !enter_cgroup("/unified", worker))
        skip();
    assert_true(set_control("cgroup.freeze", 1, NULL));
    expect_stall("frozen");
    assert_true(set_control("cgroup.freeze", 0, NULL));
    SCAN_UNTIL(!found.items[0].stalled);
}

static void a_frozen_v1_cgroup_stalls(void **state)
{
    pid_t worker = start_worker(begin_server());

    (void)state;
    if (!enter_cgroup("/freezer", worker))
        skip();
    assert_true(set_control("freezer.state", 0, "FROZEN"));
    expect_stall("frozen");
}

/* On the fast clock, the quota's pauses of 100 ms last for seconds. */
static void a_throttled_worker_does_not(void **state)
{
    int fd = begin_server();
    pid_t worker = start_child();

    (void)state;
    if (!worker)
        for (;;)
            getppid();
    if (!(enter_cgroup("/cpu", worker) && set_control("cpu.cfs_quota_us", 1000, NULL)) &&
        !(enter_cgroup("", worker) && set_control("cpu.max", 1000, NULL)))
        skip();
    SCAN_UNTIL(served_by(fd, worker));
    connect_to(SERVER, SOCK_STREAM);
    expect_no_stall(60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCAN_TEST(a_stopped_worker_stalls_until_it_continues),
        SCAN_TEST(one_running_worker_is_enough),
        SCAN_TEST(a_blocked_worker_stalls_once_clients_wait),
        SCAN_TEST(a_worker_that_accepts_now_and_then_does_not),
        cmocka_unit_test_teardown(a_frozen_cgroup_stalls, leave_cgroup),
        cmocka_unit_test_teardown(a_frozen_v1_cgroup_stalls, leave_cgroup),
        cmocka_unit_test_teardown(a_throttled_worker_does_not, leave_cgroup),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
