#include <errno.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/listeners.h"

/* sock_diag shows an MPTCP listener's inner TCP socket: the same inode, but another cookie. */
static bool is_same_socket(int fd, const struct listener *listener)
{
    uint64_t cookie = 0;
    int protocol = 0;
    struct stat status;

    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
    if (cookie == listener->cookie)
        return true;
    getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
    return protocol == IPPROTO_MPTCP && fstat(fd, &status) == 0 && status.st_ino == listener->inode;
}

static int duplicate_from(const struct listener_worker *worker, const struct listener *listener)
{
    int process = (int)syscall(SYS_pidfd_open, worker->pid, 0);

    if (process < 0)
        return -errno;

    int fd = (int)syscall(SYS_pidfd_getfd, process, worker->fd, 0);
    int code = fd < 0 ? -errno : -ESTALE;
    close(process);
    if (fd < 0)
        return code;
    if (is_same_socket(fd, listener))
        return fd;
    close(fd);
    return code;
}

int listener_duplicate(const struct listener *listener, struct error *error)
{
    int fd = -ESRCH;

    for (size_t i = 0; i < listener->worker_count && fd < 0; i++)
        fd = duplicate_from(&listener->workers[i], listener);
    if (fd >= 0)
        return fd;
    if (!listener->worker_count)
        return error_set(error, fd, "no process is known to hold the listener on %s",
                         endpoint_text(&listener->bound).text);
    return error_system(error, fd, "cannot get the listener on %s from process %d%s",
                        endpoint_text(&listener->bound).text,
                        listener->workers[listener->worker_count - 1].pid,
                        fd == -EPERM ? ", which takes CAP_SYS_PTRACE" : "");
}
