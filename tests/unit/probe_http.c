#include "probe_checks.h"

static char request[2048];
static size_t request_size;

static int begin_http(enum check_type type)
{
    begin_checks(type);
    bench.config.interval_ms = 3600000;
    return listen_on(SERVER, SOCK_STREAM | SOCK_NONBLOCK);
}

static int await_request(int listener)
{
    ssize_t size;

    restart_check();

    int client = await_client(listener);
    RUN_UNTIL((size = recv(client, request, sizeof(request) - 1, 0)) > 0);
    request_size = (size_t)size;
    request[size] = '\0';
    return client;
}

static void await_detail(const char *detail)
{
    RUN_UNTIL(bench.passes + bench.failures);
    assert_string_equal(bench.detail, detail);
}

static void replies_are_judged(void **state)
{
    static const struct {
        const char *reply, *detail;
        bool passed;
    } cases[] = {
        {"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", "status 200", true},
        {"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\ncut", "status 200", true},
        {"HTTP/1.1 302 Found\r\nLocation: /other\r\n\r\n", "status 302", true},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 503 Busy\r\n\r\n", "status 503", false},
        {"SSH-2.0-server\r\n", "the reply is not HTTP", false},
        {"", "closed without a reply", false},
    };
    int listener = begin_http(CHECK_HTTP);

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int client = await_request(listener);

        say(client, cases[i].reply);
        close(client);
        await_detail(cases[i].detail);
        assert_int_equal(bench.passes, cases[i].passed);
    }
    run_for(20);
    assert_int_equal(count_time_wait(), 0);
}

static void the_request_names_the_host_and_ignores_proxies(void **state)
{
    int listener = begin_http(CHECK_HTTP);

    (void)state;
    setenv("http_proxy", "http://127.0.0.1:8001", 1);
    bench.config.path = "/a/../health?x=1";
    await_request(listener);
    assert_ptr_equal(strstr(request, "GET /a/../health?x=1 HTTP/1.1\r\n"), request);
    assert_non_null(strstr(request, "\r\nHost: " SERVER "\r\n"));

    bench.options.authority = at("[2001:db8::1]:80");
    await_request(listener);
    assert_non_null(strstr(request, "\r\nHost: [2001:db8::1]\r\n"));

    bench.config.host = "www.example.test";
    await_request(listener);
    assert_non_null(strstr(request, "\r\nHost: www.example.test\r\n"));

    bench.config.path = "/\r\nInjected: header";
    expect_result(false, "the check's host and path do not make a URL");
}

static void endless_replies_are_cut_off(void **state)
{
    static const char *const starts[] = {"HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\n"};
    static const char *const details[] = {"status 200", "the reply's headers are too long"};
    int listener = begin_http(CHECK_HTTP);
    char line[4096];

    (void)state;
    bench.config.timeout_ms = 3600000;
    snprintf(line, sizeof(line), "Filler: %04000d\r\n", 0);
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        int client = await_request(listener);

        say(client, starts[i]);
        RUN_UNTIL(send(client, line, strlen(line), MSG_NOSIGNAL) < 0 && errno != EAGAIN);
        await_detail(details[i]);
    }
}

static void slow_replies_end_at_the_timeout(void **state)
{
    int listener = begin_http(CHECK_HTTP);

    (void)state;
    bench.config.timeout_ms = 400;
    say(await_request(listener), "HTTP/1.1 200 OK\r\n");
    await_detail("timed out after 400ms");
    say(await_request(listener), "HTTP/1.1 200 OK\r\n\r\nmore to come");
    await_detail("status 200");
}

static void a_server_that_keeps_alive_sees_an_orderly_end(void **state)
{
    int client = await_request(begin_http(CHECK_HTTP));
    ssize_t size;

    (void)state;
    say(client, "HTTP/1.1 204 No Content\r\n\r\n");
    RUN_UNTIL((size = recv(client, request, 1, 0)) >= 0 || errno != EAGAIN);
    assert_int_equal(size, 0);
}

static void https_sends_the_host_as_sni(void **state)
{
    int listener = begin_http(CHECK_HTTPS);

    (void)state;
    bench.config.host = "www.example.test";
    say(await_request(listener), "HTTP/1.1 400 Bad Request\r\n\r\n");
    assert_non_null(memmem(request, request_size, "www.example.test", 16));
    await_detail("TLS handshake failed");
}

static void https_accepts_any_certificate(void **state)
{
    (void)state;
    if (access("/usr/bin/openssl", X_OK) < 0)
        skip();
    begin_checks(CHECK_HTTPS);
    if (!start_child()) {
        execlp("bash", "bash", "-c",
               "pem=$(openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout - "
               "2>/dev/null) && "
               "exec openssl s_server -quiet -www -accept " SERVER
               " -cert <(echo \"$pem\") -key <(echo \"$pem\")",
               NULL);
        _exit(1);
    }
    restart_check();
    RUN_UNTIL(bench.passes >= 2);
    assert_string_equal(bench.detail, "status 200");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECK_TEST(replies_are_judged),
        CHECK_TEST(the_request_names_the_host_and_ignores_proxies),
        CHECK_TEST(endless_replies_are_cut_off),
        CHECK_TEST(slow_replies_end_at_the_timeout),
        CHECK_TEST(a_server_that_keeps_alive_sees_an_orderly_end),
        CHECK_TEST(https_sends_the_host_as_sni),
        CHECK_TEST(https_accepts_any_certificate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
