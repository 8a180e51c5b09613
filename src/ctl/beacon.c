#include "ctl/beacon.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static struct ifreq request_for(const struct beacon *beacon, int flags)
{
    struct ifreq request = {.ifr_flags = (short)flags};

    memcpy(request.ifr_name, beacon->name, sizeof(beacon->name));
    return request;
}

static int make_device(struct beacon *beacon, struct error *error)
{
    struct ifreq request = request_for(beacon, IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL);

    beacon->control = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (beacon->control < 0)
        return error_system(error, -errno, "can't make a socket");
    beacon->device = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (beacon->device < 0)
        return error_system(error, -errno, "can't open /dev/net/tun");
    if (ioctl(beacon->device, TUNSETIFF, &request) == 0)
        return 0;
    if (errno == EBUSY)
        return error_set(error, -EEXIST, "there is already a device named %s", beacon->name);
    return error_system(error, -errno, "can't make the device %s%s", beacon->name,
                        errno == EPERM ? ", which takes CAP_NET_ADMIN" : "");
}

int beacon_open(struct beacon *beacon, const char *name, struct error *error)
{
    *beacon = (struct beacon){.device = -1, .control = -1};
    /* The kernel would take a name with '%' for a pattern, and an empty one for "any". */
    if (!name[0] || strlen(name) >= IF_NAMESIZE || strpbrk(name, "%/: "))
        return error_set(error, -EINVAL,
                         "'%s' can't name a device; 1 to %d bytes are accepted, without '%%', '/', "
                         "':' or spaces",
                         name, IF_NAMESIZE - 1);
    snprintf(beacon->name, sizeof(beacon->name), "%s", name);
    int code = make_device(beacon, error);
    if (code < 0)
        beacon_close(beacon);
    return code;
}

int beacon_set(const struct beacon *beacon, bool up, struct error *error)
{
    struct ifreq request = request_for(beacon, 0);

    if (ioctl(beacon->control, SIOCGIFFLAGS, &request) == 0) {
        if (!!(request.ifr_flags & IFF_UP) == up)
            return 0;
        request.ifr_flags ^= IFF_UP;
        if (ioctl(beacon->control, SIOCSIFFLAGS, &request) == 0)
            return 0;
    }
    return error_system(error, -errno, "can't set %s %s", beacon->name, up ? "up" : "down");
}

void beacon_close(struct beacon *beacon)
{
    if (beacon->device >= 0)
        close(beacon->device);
    if (beacon->control >= 0)
        close(beacon->control);
    beacon->device = beacon->control = -1;
}
