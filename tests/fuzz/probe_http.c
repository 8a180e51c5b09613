/* Whatever a server replies, an http check gives a result. It runs in a network of its own. */
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "probe/check.h"

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static struct checker *checker;
static struct endpoint server;
static int listener;

static void keep_verdict(void *context, bool passed, const char *detail)
{
    if (!*detail || (passed && strncmp(detail, "status 2", 8) != 0))
        abort();
    *(int *)context = passed;
}

static bool passes(const void *bytes, size_t size)
{
    int verdict = -1;
    struct config_check config = {CHECK_HTTP, 3600000, 5000, 3, 2, 0, 200, 299, "/", "", ""};
    struct check_options options = {
        .config = &config, .target = server, .context = &verdict, .result = keep_verdict};
    struct check *check = check_start(checker, &options);
    int client;

    while ((client = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) < 0)
        ev_run(EV_DEFAULT, EVRUN_NOWAIT);
    send(client, bytes, size, MSG_NOSIGNAL);
    shutdown(client, SHUT_WR);
    while (verdict < 0)
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    check_stop(check);
    /* Also those of a second attempt, which starts on the hour. */
    for (; client >= 0; client = accept(listener, NULL, NULL))
        close(client);
    return verdict;
}

static bool start_server(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct sockaddr_storage address;

    if (unshare(CLONE_NEWNET) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
        return false;
    endpoint_parse("127.0.0.1:8000", &server);
    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

    socklen_t size = endpoint_to_sockaddr(&server, &address);
    return listener >= 0 && ioctl(listener, SIOCSIFFLAGS, &loopback) == 0 &&
           bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 8) == 0;
}

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    static const char good[] = "HTTP/1.1 200 OK\r\n\r\n";
    struct error error;

    (void)count;
    (void)arguments;
    if (!start_server()) {
        perror("skipped: cannot make a network namespace");
        exit(77);
    }
    /* Inputs that never reached the parser would prove nothing. */
    if (checker_new(EV_DEFAULT, &checker, &error) < 0 || !passes(good, strlen(good)))
        abort();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    passes(bytes, size);
    return 0;
}
