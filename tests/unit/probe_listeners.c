#include <pthread.h>
#include <sys/resource.h>

#include "probe_workers.h"

static int listen_shared(const char *where, int type, bool v6only)
{
    int fd = socket_for(where, type);

    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){v6only}, sizeof(int));
    return bind_to(fd, where, 77);
}

static cpu_set_t nth_cpu(int skipped)
{
    cpu_set_t allowed;
    cpu_set_t one;

    sched_getaffinity(0, sizeof(allowed), &allowed);
    if (CPU_COUNT(&allowed) < 2)
        skip();
    CPU_ZERO(&one);
    for (int cpu = 0; !CPU_COUNT(&one); cpu++)
        if (CPU_ISSET(cpu, &allowed) && skipped-- == 0)
            CPU_SET(cpu, &one);
    return one;
}

static void sockets_are_described(void **state)
{
    (void)state;
    begin_scans();

    int tcp = listen_shared(SERVER, SOCK_STREAM, false);
    int udp = listen_on("[::1]:8000", SOCK_DGRAM);
    struct endpoint server = at(SERVER);
    listen_on("127.0.0.1:8001", SOCK_STREAM);
    connect_to(SERVER, SOCK_STREAM);

    pid_t holder = start_sleeper();
    SCAN_UNTIL(served_by(tcp, holder) && served_by(udp, holder));
    assert_int_equal(found.count, 2);
    assert_true(endpoint_equal(&listener_of(tcp)->bound, &server));
    assert_int_equal(listener_of(tcp)->queue, 1);
    assert_int_equal(listener_of(tcp)->backlog, 77);
    assert_true(listener_of(tcp)->reuseport && !listener_of(tcp)->mptcp);
    assert_true(listener_of(udp)->protocol == IPPROTO_UDP && !listener_of(udp)->reuseport);
}

/* The kernel is the judge: whichever socket gets a real connection must be the one matched. */
static void expect_kernels_choice(const char *where, const int *fds, size_t count)
{
    struct endpoint destination = at(where);
    struct listener_list match =
        listeners_match(found, IPPROTO_TCP, &destination, if_nametoindex("lo"));
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&destination, &address);
    int client = socket_for(where, SOCK_STREAM);

    assert_int_equal(match.count, connect(client, (struct sockaddr *)&address, size) == 0);
    for (size_t i = 0; i < count && match.count; i++) {
        if (cookie_of(fds[i]) != match.items[0].cookie)
            continue;
        setsockopt(fds[i], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 5},
                   sizeof(struct timeval));
        assert_return_code(close(accept(fds[i], NULL, NULL)), errno);
    }
    close(client);
}

static void matching_agrees_with_the_kernel(void **state)
{
    static const char *const binds[] = {"0.0.0.0:8000", SERVER, "[::]:8000", "[::1]:8000",
                                        "[::ffff:127.0.0.1]:8000"};
    static const char *const destinations[] = {SERVER, "127.0.0.2:8000", "[::1]:8000"};

    (void)state;
    begin_scans();
    for (unsigned mask = 0; mask < 2U << COUNT_OF(binds); mask++) {
        int fds[COUNT_OF(binds)];
        size_t count = 0;

        for (size_t i = 0; i < COUNT_OF(binds); i++)
            if (mask >> i & 1)
                fds[count++] = listen_shared(binds[i], SOCK_STREAM, i == 2 && mask >> 5);
        scan();
        for (size_t i = 0; i < COUNT_OF(destinations); i++)
            expect_kernels_choice(destinations[i], fds, count);
        while (count)
            close(fds[--count]);
    }
}

static void matching_heeds_groups_and_devices(void **state)
{
    struct endpoint server = at(SERVER);

    (void)state;
    begin_scans();
    listen_shared("0.0.0.0:8000", SOCK_STREAM, false);
    listen_shared("0.0.0.0:8000", SOCK_STREAM, false);

    int tied = listen_shared(SERVER, SOCK_STREAM, false);
    assert_return_code(setsockopt(tied, SOL_SOCKET, SO_BINDTODEVICE, "lo", 3), errno);
    scan();
    assert_int_equal(listeners_match(found, IPPROTO_TCP, &server, 99).count, 2);
    assert_ptr_equal(listeners_match(found, IPPROTO_TCP, &server, if_nametoindex("lo")).items,
                     listener_of(tied));
    assert_int_equal(listeners_match(found, IPPROTO_UDP, &server, 0).count, 0);
}

static void pollers_are_told_from_holders_across_a_reload(void **state)
{
    cpu_set_t cpus = nth_cpu(1);
    int fds[12]; /* so many are read from fdinfo; a single one is asked of kcmp */

    (void)state;
    begin_scans();
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fds[i] = listen_shared(SERVER, SOCK_STREAM, false);
    start_sleeper();

    pid_t first = start_worker(fds[0]);
    pid_t second = start_worker(fds[1]);
    SCAN_UNTIL(served_by(fds[0], first) && served_by(fds[1], second));
    assert_int_equal(listener_of(fds[2])->worker_count, 3);

    sched_setaffinity(first, sizeof(cpus), &cpus);
    SCAN_UNTIL(CPU_EQUAL(&listener_of(fds[0])->cpus, &cpus));

    pid_t successor = start_worker(fds[0]);
    kill(first, SIGKILL);
    SCAN_UNTIL(served_by(fds[0], successor));
    assert_true(CPU_COUNT(&listener_of(fds[0])->cpus) > 1);
}

struct pinned {
    int fd;
    cpu_set_t cpus;
};

static void *serve_pinned(void *context)
{
    const struct pinned *pinned = context;

    sched_setaffinity(0, sizeof(pinned->cpus), &pinned->cpus);
    serve(pinned->fd);
}

static void each_thread_gives_its_own_cpus(void **state)
{
    struct pinned threads[] = {{.cpus = nth_cpu(0)}, {.cpus = nth_cpu(1)}};

    (void)state;
    begin_scans();
    threads[0].fd = listen_shared(SERVER, SOCK_STREAM, false);
    threads[1].fd = listen_shared(SERVER, SOCK_STREAM, false);
    if (!start_child()) {
        pthread_create(&(pthread_t){0}, NULL, serve_pinned, &threads[0]);
        serve_pinned(&threads[1]);
    }
    SCAN_UNTIL(CPU_EQUAL(&listener_of(threads[0].fd)->cpus, &threads[0].cpus) &&
               CPU_EQUAL(&listener_of(threads[1].fd)->cpus, &threads[1].cpus));
}

static void a_listener_behind_many_descriptors_is_found(void **state)
{
    struct rlimit files;

    (void)state;
    getrlimit(RLIMIT_NOFILE, &files);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, files.rlim_max}) < 0)
        skip();
    begin_scans();

    int fd = listen_on(SERVER, SOCK_STREAM);
    int high = dup2(fd, 3000);
    for (int filler = fd; filler < high; filler++)
        dup2(STDERR_FILENO, filler);

    pid_t worker = start_worker(high);
    SCAN_UNTIL(served_by(high, worker));
    close_range(fd, high, 0);
}

static void duplicates_are_verified_and_nothing_is_held(void **state)
{
    struct error error;

    (void)state;
    begin_scans();

    int fd = listen_on(SERVER, SOCK_STREAM);
    pid_t worker = start_worker(fd);
    SCAN_UNTIL(served_by(fd, worker));
    close(fd);

    struct listener other = found.items[0];
    fd = listener_duplicate(&other, &error);
    assert_int_equal(cookie_of(fd), other.cookie);
    close(fd);
    other.cookie++;
    assert_int_equal(listener_duplicate(&other, &error), -ESTALE);
    end_children();
    assert_int_equal(listener_duplicate(&found.items[0], &error), -ESRCH);
    scan();
    assert_int_equal(found.count, 0);
}

static void mptcp_is_recognised(void **state)
{
    struct error error;

    (void)state;
    begin_scans();

    int fd = socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP);
    if (fd < 0)
        skip();
    start_worker(bind_to(fd, SERVER, 8));
    SCAN_UNTIL(found.count == 1 && found.items[0].worker_count == 1);
    assert_true(found.items[0].mptcp);
    assert_int_equal(cookie_of(listener_duplicate(&found.items[0], &error)), cookie_of(fd));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCAN_TEST(sockets_are_described),
        SCAN_TEST(matching_agrees_with_the_kernel),
        SCAN_TEST(matching_heeds_groups_and_devices),
        SCAN_TEST(pollers_are_told_from_holders_across_a_reload),
        SCAN_TEST(each_thread_gives_its_own_cpus),
        SCAN_TEST(a_listener_behind_many_descriptors_is_found),
        SCAN_TEST(duplicates_are_verified_and_nothing_is_held),
        SCAN_TEST(mptcp_is_recognised),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
