/* Whatever a server replies, an http check gives one result. A socket pair is the network. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "probe/attempt.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

struct exchange {
    const uint8_t *bytes;
    size_t size;
    int server;
    unsigned results;
};

static void count_result(void *context, bool passed, const char *detail)
{
    if (!*detail || (passed && strncmp(detail, "status 2", 8) != 0))
        abort();
    ((struct exchange *)context)->results++;
}

/* Takes the place of the attempt's own socket, which is a datagram one and has sent nothing. */
static void connect_to_input(struct attempt *attempt)
{
    struct exchange *exchange = attempt->check->options.context;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) < 0)
        abort();
    dup2(pair[0], attempt->fd);
    close(pair[0]);
    exchange->server = pair[1];
    send(pair[1], exchange->bytes, exchange->size, 0);
    shutdown(pair[1], SHUT_WR);
    http_kind.connected(attempt);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct checker *checker;
    struct exchange exchange = {bytes, size, -1, 0};
    struct config_check config = {CHECK_HTTP, 3600000, 1000, 3, 2, 0, 200, 299, "/", "", ""};
    struct check_options options = {
        .config = &config, .context = &exchange, .result = count_result};
    struct check_kind kind = http_kind;
    struct error error;

    if (!checker && checker_new(EV_DEFAULT, &checker, &error) < 0)
        abort();
    endpoint_parse("127.0.0.1:9", &options.target);
    kind.socket_type = SOCK_DGRAM;
    kind.connected = connect_to_input;

    struct check *check = check_start_kind(checker, &options, &kind);
    while (!exchange.results)
        ev_run(EV_DEFAULT, EVRUN_ONCE);
    check_stop(check);
    close(exchange.server);
    return 0;
}
