/* A private network, sockets and child processes for the probe tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/cpus.h"
#include "base/memory.h"

enum {
    PATIENCE_MS = 20000
};

static pid_t children[16];
static size_t child_count;

/* A new one for each test, so that no test sees another's sockets. */
static inline void enter_network(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    if (unshare(CLONE_NEWNET) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
        skip();

    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_return_code(ioctl(fd, SIOCSIFFLAGS, &loopback), errno);
    close(fd);
}

static inline struct endpoint at(const char *text)
{
    struct endpoint endpoint;

    assert_true(endpoint_parse(text, &endpoint));
    return endpoint;
}

static inline int socket_for(const char *text, int type)
{
    return socket(at(text).address.family, type, 0);
}

/* Also listens, if it is a stream. */
static inline int bind_to(int fd, const char *text, int backlog)
{
    struct endpoint endpoint = at(text);
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&endpoint, &address);

    assert_return_code(bind(fd, (struct sockaddr *)&address, size), errno);
    assert_true(listen(fd, backlog) == 0 || errno == EOPNOTSUPP);
    return fd;
}

static inline int listen_on(const char *text, int type)
{
    return bind_to(socket_for(text, type), text, 128);
}

static inline int connect_to(const char *text, int type)
{
    struct endpoint endpoint = at(text);
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&endpoint, &address);
    int fd = socket_for(text, type);

    assert_return_code(connect(fd, (struct sockaddr *)&address, size), errno);
    return fd;
}

/* 0 in the child, which ends with the test. */
static inline pid_t start_child(void)
{
    pid_t pid = fork();

    assert_return_code(pid, errno);
    if (pid)
        children[child_count++] = pid;
    else
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

static inline void end_children(void)
{
    while (child_count) {
        kill(children[--child_count], SIGKILL);
        waitpid(children[child_count], NULL, 0);
    }
}
