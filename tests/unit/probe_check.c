#include <sys/resource.h>

#include "probe_checks.h"

/* A full accept queue drops every SYN. */
static void make_black_hole(const char *where)
{
    bind_to(socket_for(where, SOCK_STREAM), where, 0);
    connect_to(where, SOCK_STREAM);
}

static void tcp_follows_the_listener(void **state)
{
    static const char *const places[] = {SERVER, "[::1]:8000"};

    (void)state;
    begin_checks(CHECK_TCP);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        bench.options.target = at(places[i]);
        expect_result(false, "connection refused");
        listen_on(places[i], SOCK_STREAM);
        expect_result(true, "connected");
    }
    bench.config.port = 8001;
    expect_result(false, "connection refused");
    bench.options.target = at("192.0.2.1:80");
    expect_result(false, "network is unreachable");
    bench.config.type = CHECK_NONE;
    assert_null(check_start(bench.checker, &bench.options));
}

static void tcp_leaves_no_trace(void **state)
{
    unsigned accepted = 0;

    (void)state;
    begin_checks(CHECK_TCP);

    int listener = listen_on(SERVER, SOCK_STREAM | SOCK_NONBLOCK);
    restart_check();
    RUN_UNTIL(bench.passes >= 10);
    while (accept(listener, NULL, NULL) >= 0)
        accepted++;
    assert_in_range(accepted, 0, 3); /* the ACK goes out after all if this process is held up */
    assert_int_equal(count_time_wait(), 0);
}

static unsigned open_sockets, most_open_sockets;
static int prepare_code;

static int count_opened(void *context, int fd)
{
    (void)context;
    assert_int_equal(getpeername(fd, &(struct sockaddr){0}, &(socklen_t){sizeof(struct sockaddr)}),
                     -1);
    open_sockets += !prepare_code;
    if (open_sockets > most_open_sockets)
        most_open_sockets = open_sockets;
    return prepare_code;
}

static void count_closed(void *context, int fd)
{
    int type;

    (void)context;
    assert_int_equal(getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)}), 0);
    open_sockets--;
}

static void attempts_overlap_within_a_bound(void **state)
{
    (void)state;
    begin_checks(CHECK_TCP);
    make_black_hole(SERVER);
    bench.config.interval_ms = 10;
    bench.config.timeout_ms = 1000;
    bench.options.prepare = count_opened;
    bench.options.release = count_closed;
    expect_result(false, "timed out after 1s");
    assert_in_range(most_open_sockets, 3, 8);
    restart_check();
    assert_int_equal(open_sockets, 0);

    prepare_code = -EPERM;
    expect_result(false, "operation not permitted");
    assert_int_equal(open_sockets, 0);
}

static void a_late_failure_does_not_undo_a_pass(void **state)
{
    (void)state;
    begin_checks(CHECK_HTTP);

    int listener = listen_on(SERVER, SOCK_STREAM | SOCK_NONBLOCK);
    restart_check();

    int older = await_client(listener);
    say(await_client(listener), "HTTP/1.1 204 No Content\r\n\r\n");
    RUN_UNTIL(bench.passes);
    say(older, "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n");
    run_for(100);
    assert_int_equal(bench.failures, 0);
}

static void a_stall_is_not_the_targets_fault(void **state)
{
    (void)state;
    begin_checks(CHECK_HTTP);

    int listener = listen_on(SERVER, SOCK_STREAM | SOCK_NONBLOCK);
    bench.config.timeout_ms = 500;
    bench.config.interval_ms = 3600000;
    restart_check();

    int client = await_client(listener);
    say(client, "HTTP/1.1 204 No Content\r\n");
    usleep(600000);
    run_for(20);
    say(client, "\r\n");
    RUN_UNTIL(bench.passes + bench.failures);
    assert_string_equal(bench.detail, "status 204");
}

static void a_lack_of_descriptors_gives_no_result(void **state)
{
    struct rlimit files;

    (void)state;
    begin_checks(CHECK_TCP);
    restart_check();
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max});
    run_for(150);
    setrlimit(RLIMIT_NOFILE, &files);
    assert_int_equal(bench.passes + bench.failures, 0);
    RUN_UNTIL(bench.failures);
}

static void udp_fails_on_icmp_alone(void **state)
{
    struct sockaddr_storage client;
    socklen_t size = sizeof(client);
    char text[16] = "";

    (void)state;
    begin_checks(CHECK_UDP);
    bench.config.send = "ping";
    expect_result(false, "connection refused");
    bench.options.target = at("[::1]:8000");
    expect_result(false, "connection refused");

    int server = listen_on("[::1]:8000", SOCK_DGRAM | SOCK_NONBLOCK);
    bench.config.interval_ms = 3600000;
    restart_check();
    RUN_UNTIL(recvfrom(server, text, sizeof(text) - 1, 0, (struct sockaddr *)&client, &size) > 0);
    assert_string_equal(text, "ping");
    sendto(server, "", 0, 0, (struct sockaddr *)&client, size);
    RUN_UNTIL(bench.passes);
    assert_string_equal(bench.detail, "replied");

    bench.config.interval_ms = 50;
    bench.config.timeout_ms = 3600000;
    expect_result(true, "no ICMP error");
}

static void stop_itself(void *context, bool passed, const char *detail)
{
    check_stop(*(struct check **)context);
    record_result(NULL, passed, detail);
}

static void twenty_thousand_checks_all_run(void **state)
{
    static struct check *checks[20000];

    (void)state;
    begin_checks(CHECK_TCP);
    bind_to(socket_for(SERVER, SOCK_STREAM), SERVER, 4096);
    bench.config.interval_ms = 500;
    bench.options.result = stop_itself;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        bench.options.context = &checks[i];
        checks[i] = check_start(bench.checker, &bench.options);
    }
    RUN_UNTIL(bench.passes + bench.failures == COUNT_OF(checks));
    assert_int_equal(bench.failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECK_TEST(tcp_follows_the_listener),
        CHECK_TEST(tcp_leaves_no_trace),
        CHECK_TEST(attempts_overlap_within_a_bound),
        CHECK_TEST(a_late_failure_does_not_undo_a_pass),
        CHECK_TEST(a_stall_is_not_the_targets_fault),
        CHECK_TEST(a_lack_of_descriptors_gives_no_result),
        CHECK_TEST(udp_fails_on_icmp_alone),
        CHECK_TEST(twenty_thousand_checks_all_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
