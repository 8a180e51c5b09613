#include "bench.h"

#include "base/memory.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

double bench_number(const char *option, const char *text, double least, double most)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end || !(value >= least && value <= most))
        errx(BENCH_USAGE_STATUS, "--%s: \"%s\" is not a number from %g to %g", option, text, least,
             most);
    return value;
}

void bench_add_endpoint(struct bench_endpoints *list, const char *option, const char *text,
                        bool needs_port)
{
    struct endpoint *endpoint = APPEND(list->items, list->count);

    if (!endpoint_parse(text, endpoint) || needs_port != (endpoint->port != 0))
        errx(BENCH_USAGE_STATUS, "--%s: \"%s\" is not an address %s a port", option, text,
             needs_port ? "with" : "without");
}

int bench_socket(const struct endpoint *endpoint)
{
    int fd = socket(endpoint->address.family, SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (fd >= 0)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

const char *bench_header(const char *head, const char *name)
{
    const char *value = strcasestr(head, name);

    if (!value)
        return NULL;
    value += strlen(name);
    return value + strspn(value, " ");
}
