#include "control/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_GROUP ((gid_t)-1)

/* Takes the address by value, to cut the path short in place. */
static int make_folders(struct sockaddr_un address, struct error *error)
{
    char *path = address.sun_path;

    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        /* Whatever the umask, the group must be able to reach the socket. */
        if (mkdir(path, 0755) == 0 ? chmod(path, 0755) < 0 : errno != EEXIST)
            return error_system(error, -errno, "cannot create %s", path);
        *slash = '/';
    }
    return 0;
}

/* Without it, two daemons that start together could each take the other's socket for stale. */
static int lock(struct control_listener *listener, struct error *error)
{
    const char *path = listener->address.sun_path;
    char name[sizeof(listener->address.sun_path) + sizeof(".lock")];

    snprintf(name, sizeof(name), "%s.lock", path);
    listener->lock_fd = open(name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (listener->lock_fd < 0)
        return error_system(error, -errno, "cannot open %s", name);
    if (flock(listener->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, -EADDRINUSE, "another dielbd is running at %s", path);
    return 0;
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int remove_if_stale(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    bool stale;
    int fd;

    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, -EEXIST, "%s exists and is not a socket", path);
    fd = open_socket();
    if (fd < 0)
        return error_system(error, -errno, "cannot open a socket");
    stale = connect(fd, (const void *)address, sizeof(*address)) < 0 && errno == ECONNREFUSED;
    close(fd);
    if (!stale)
        return error_set(error, -EADDRINUSE, "another program is listening at %s", path);
    return unlink(path) < 0 ? error_system(error, -errno, "cannot replace %s", path) : 0;
}

static int start_listening(struct control_listener *listener, struct error *error)
{
    int result, fd = open_socket();

    /* The file is born with the socket's mode, so it is never open to others. */
    if (fd >= 0 && fchmod(fd, 0600) == 0 &&
        bind(fd, (void *)&listener->address, sizeof(listener->address)) == 0 &&
        listen(fd, SOMAXCONN) == 0) {
        listener->fd = fd;
        return 0;
    }
    result = error_system(error, -errno, "cannot listen at %s", listener->address.sun_path);
    if (fd >= 0)
        close(fd);
    return result;
}

int control_listener_open(struct control_listener *listener, const char *path, struct error *error)
{
    int result;

    *listener = (struct control_listener){.fd = -1, .lock_fd = -1, .group = NO_GROUP};
    result = control_address(path, &listener->address, error);
    if (result == 0)
        result = make_folders(listener->address, error);
    if (result == 0)
        result = lock(listener, error);
    if (result == 0)
        result = remove_if_stale(&listener->address, error);
    if (result == 0)
        result = start_listening(listener, error);
    if (result < 0)
        control_listener_close(listener);
    return result;
}

int control_listener_set_group(struct control_listener *listener, const char *name,
                               struct error *error)
{
    const struct group *entry = getgrnam(name ? name : "dielb");
    const char *path = listener->address.sun_path;
    gid_t group = entry ? entry->gr_gid : NO_GROUP;

    if (name && !entry)
        return error_set(error, -ENOENT, "control-group: there is no group '%s'", name);
    if (group == listener->group)
        return 0;
    if (lchown(path, (uid_t)-1, group) == 0 && chmod(path, entry ? 0660 : 0600) == 0) {
        listener->group = group;
        return 0;
    }
    return error_system(error, -errno, "cannot set the group of %s%s", path,
                        errno == EPERM ? ", which takes CAP_CHOWN" : "");
}

void control_listener_close(struct control_listener *listener)
{
    if (listener->fd >= 0) {
        unlink(listener->address.sun_path);
        close(listener->fd);
    }
    if (listener->lock_fd >= 0)
        close(listener->lock_fd);
    listener->fd = listener->lock_fd = -1;
}
