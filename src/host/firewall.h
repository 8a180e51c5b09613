/* Firewall rules that packets forwarded by XDP never meet. */
#pragma once

#include "host/host.h"

struct host_firewall {
    /* Chains with rules or a drop policy on the ingress, prerouting, input, forward, postrouting
     * or egress hook. Input counts because it guards a service address that the host holds. */
    unsigned chains;
    char text[256]; /* the first few: "nftables inet filter forward, iptables nat PREROUTING" */
};

/* Looks at nftables and legacy iptables in the current namespace. Needs CAP_NET_ADMIN. */
int host_firewall(struct host_firewall *firewall, struct error *error);
