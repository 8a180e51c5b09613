/* The tcp and udp checks. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "probe/attempt.h"

/* With the handshake's last ACK held back and a reset in its place, the server is never woken. */
static void tcp_configure(struct attempt *attempt)
{
    setsockopt(attempt->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){0}, sizeof(int));
}

static void tcp_connected(struct attempt *attempt)
{
    attempt_finish(attempt, true, "connected");
}

const struct check_kind tcp_kind = {
    .socket_type = SOCK_STREAM,
    .descriptors = 1,
    .configure = tcp_configure,
    .connected = tcp_connected,
};

/* Without this the kernel keeps "host unreachable" and its like to itself. */
static void udp_configure(struct attempt *attempt)
{
    bool v6 = attempt->check->options.target.address.family == AF_INET6;

    setsockopt(attempt->fd, v6 ? IPPROTO_IPV6 : IPPROTO_IP, v6 ? IPV6_RECVERR : IP_RECVERR,
               &(int){1}, sizeof(int));
}

static void udp_connected(struct attempt *attempt)
{
    const struct config_check *config = &attempt->check->config;

    if (send(attempt->fd, config->send, strlen(config->send), 0) < 0) {
        attempt_fail(attempt, -errno);
        return;
    }
    /* A little short, so that silence is judged before the next attempt can overtake it. */
    attempt_set_deadline(attempt, 0.9 * MIN(config->interval_ms, config->timeout_ms) / 1e3);
    attempt_watch(attempt, EV_READ);
}

static void udp_ready(struct attempt *attempt, int events)
{
    char byte;

    (void)events;
    if (recv(attempt->fd, &byte, sizeof(byte), 0) >= 0)
        attempt_finish(attempt, true, "replied");
    else if (errno != EAGAIN)
        attempt_fail(attempt, -errno);
}

static bool udp_expired(struct attempt *attempt)
{
    attempt_finish(attempt, true, CHECK_SILENCE);
    return true;
}

const struct check_kind udp_kind = {
    .socket_type = SOCK_DGRAM,
    .descriptors = 1,
    .configure = udp_configure,
    .connected = udp_connected,
    .ready = udp_ready,
    .expired = udp_expired,
};
