#include "host/privilege.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/prctl.h>

uint64_t host_missing_capabilities(uint64_t wanted)
{
    cap_t held = cap_get_proc();

    for (cap_value_t capability = 0; held && capability < cap_max_bits(); capability++) {
        cap_flag_value_t value;

        if (cap_get_flag(held, capability, CAP_EFFECTIVE, &value) == 0 && value == CAP_SET)
            wanted &= ~HOST_CAPABILITY(capability);
    }
    cap_free(held);
    return wanted;
}

bool host_has_capability(int capability)
{
    return !host_missing_capabilities(HOST_CAPABILITY(capability));
}

struct host_capabilities_text host_capabilities_text(uint64_t set)
{
    struct host_capabilities_text out = {""};
    size_t length = 0;

    for (cap_value_t capability = 0; capability < 64 && length < sizeof(out.text); capability++) {
        if (!(set & HOST_CAPABILITY(capability)))
            continue;
        char *name = cap_to_name(capability);
        length += (size_t)snprintf(out.text + length, sizeof(out.text) - length, "%s%s",
                                   length ? ", " : "", name ? name : "?");
        cap_free(name);
    }
    for (char *letter = out.text; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return out;
}

/* The ambient set follows the permitted and inheritable ones by itself. */
static int drop_all_but(cap_t held, uint64_t keep)
{
    bool may_bound = host_has_capability(CAP_SETPCAP);

    cap_clear_flag(held, CAP_INHERITABLE);
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
        if (keep & HOST_CAPABILITY(capability))
            continue;
        if (may_bound && cap_drop_bound(capability) < 0)
            return -errno;
        cap_set_flag(held, CAP_EFFECTIVE, 1, &capability, CAP_CLEAR);
        cap_set_flag(held, CAP_PERMITTED, 1, &capability, CAP_CLEAR);
    }
    return cap_set_proc(held) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ? -errno : 0;
}

int host_keep_capabilities(uint64_t keep, struct error *error)
{
    cap_t held = cap_get_proc();
    int result = held ? drop_all_but(held, keep) : -errno;

    cap_free(held);
    return result < 0 ? error_system(error, result, "can't give up capabilities") : 0;
}
