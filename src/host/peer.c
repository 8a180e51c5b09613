/* Finds the namespace at the far end of a veth. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/link.h"
#include "host/netlink.h"

static void read_id(const struct nlmsghdr *reply, void *id)
{
    netlink_copy(netlink_find(reply, sizeof(struct rtgenmsg), NETNSA_NSID), id, sizeof(int));
}

static int id_of(struct host *host, int namespace)
{
    struct netlink_request request;
    int id = -1;

    netlink_begin(&request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
    mnl_attr_put_u32(&request.header, NETNSA_FD, (uint32_t) namespace);
    netlink_ask(host, &request, read_id, &id);
    return id;
}

static int find_namespace(struct host *host, int id)
{
    glob_t paths = {0};
    int found = -1;

    glob("{/run/netns/*,/proc/[0-9]*/ns/net}", GLOB_BRACE | GLOB_NOSORT, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc && found < 0; i++) {
        int namespace = open(paths.gl_pathv[i], O_RDONLY | O_CLOEXEC);

        if (namespace >= 0 && id_of(host, namespace) == id)
            found = namespace;
        else if (namespace >= 0)
            close(namespace);
    }
    globfree(&paths);
    return found;
}

static int open_in(int namespace, struct host **host, struct error *error)
{
    int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    int result;

    if (home < 0)
        return error_system(error, -errno, "can't open this network namespace");
    /* Entering the present namespace first proves that there is a way back. */
    if (setns(home, CLONE_NEWNET) < 0 || setns(namespace, CLONE_NEWNET) < 0) {
        result = error_system(error, -errno, "can't enter the peer's network namespace");
    } else {
        result = host_open(host, error);
        if (setns(home, CLONE_NEWNET) < 0)
            abort();
    }
    close(home);
    return result;
}

int host_open_peer(struct host *host, const struct host_link *veth, struct host **peer,
                   struct error *error)
{
    *peer = NULL;
    if (veth->parent_netns < 0)
        return host_open(peer, error);

    int namespace = find_namespace(host, veth->parent_netns);
    if (namespace < 0)
        return error_set(error, -ENOENT, "the peer's network namespace is not visible from here");
    int result = open_in(namespace, peer, error);
    close(namespace);
    return result;
}
