#include "host/firewall.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#include "base/memory.h"
#include "host/netlink.h"
#include "host/privilege.h"

enum {
    CHAINS_NAMED = 3
};

static void add_chain(struct host_firewall *firewall, const char *kind, const char *table,
                      const char *chain)
{
    size_t length = strlen(firewall->text);
    size_t room = sizeof(firewall->text) - length;

    if (firewall->chains < CHAINS_NAMED)
        snprintf(firewall->text + length, room, "%s%s %.30s %.30s", length ? ", " : "", kind, table,
                 chain);
    else if (firewall->chains == CHAINS_NAMED)
        snprintf(firewall->text + length, room, " and more");
    firewall->chains++;
}

static const char *const nft_kinds[UINT8_MAX + 1] = {
    [NFPROTO_INET] = "nftables inet",
    [NFPROTO_IPV4] = "nftables ip",
    [NFPROTO_IPV6] = "nftables ip6",
    [NFPROTO_NETDEV] = "nftables netdev",
};

struct nft_chain {
    char table[NFT_NAME_MAXLEN], name[NFT_NAME_MAXLEN];
    uint8_t family;
    bool drops, dormant;
};

static const struct nlattr *nft_find(const struct nlmsghdr *reply, uint16_t type)
{
    return netlink_find(reply, sizeof(struct nfgenmsg), type);
}

static void nft_begin(struct netlink_request *request, int type, uint8_t family)
{
    struct nfgenmsg *header =
        netlink_begin(request, (uint16_t)(NFNL_SUBSYS_NFTABLES << 8 | type), 0, sizeof(*header));

    header->nfgen_family = family;
}

static void nft_list_chain(const struct nlmsghdr *reply, void *list)
{
    const struct nfgenmsg *header = mnl_nlmsg_get_payload(reply);
    const struct nlattr *hook =
        netlink_find_nested(nft_find(reply, NFTA_CHAIN_HOOK), NFTA_HOOK_HOOKNUM);

    if (!hook || !nft_kinds[header->nfgen_family] ||
        ntohl(netlink_u32(hook, 0)) == NF_INET_LOCAL_OUT)
        return;

    struct nft_chain *chain = netlink_append(list, sizeof(*chain));
    chain->family = header->nfgen_family;
    chain->drops = netlink_u32(nft_find(reply, NFTA_CHAIN_POLICY), UINT32_MAX) == htonl(NF_DROP);
    snprintf(chain->table, NFT_NAME_MAXLEN, "%s", netlink_text(nft_find(reply, NFTA_CHAIN_TABLE)));
    snprintf(chain->name, NFT_NAME_MAXLEN, "%s", netlink_text(nft_find(reply, NFTA_CHAIN_NAME)));
}

static void nft_read_table(const struct nlmsghdr *reply, void *chain)
{
    ((struct nft_chain *)chain)->dormant =
        ntohl(netlink_u32(nft_find(reply, NFTA_TABLE_FLAGS), 0)) & NFT_TABLE_F_DORMANT;
}

/* A chain that is deleted meanwhile has no rules, so failures need no handling. */
static bool nft_chain_acts(struct host *netfilter, struct nft_chain *chain)
{
    struct netlink_request request;
    bool has_rules = false;

    nft_begin(&request, NFT_MSG_GETTABLE, chain->family);
    mnl_attr_put_strz(&request.header, NFTA_TABLE_NAME, chain->table);
    netlink_ask(netfilter, &request, nft_read_table, chain);
    if (chain->dormant || chain->drops)
        return !chain->dormant;
    nft_begin(&request, NFT_MSG_GETRULE, chain->family);
    request.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    mnl_attr_put_strz(&request.header, NFTA_RULE_TABLE, chain->table);
    mnl_attr_put_strz(&request.header, NFTA_RULE_CHAIN, chain->name);
    netlink_ask(netfilter, &request, netlink_note_reply, &has_rules);
    return has_rules;
}

static int read_nftables(struct host_firewall *firewall, struct error *error)
{
    struct netlink_request request;
    struct netlink_list list = {0};
    struct host *netfilter;
    int result = netlink_open(NETLINK_NETFILTER, &netfilter, error);

    if (result < 0)
        return result == -EPROTONOSUPPORT ? 0 : result;
    nft_begin(&request, NFT_MSG_GETCHAIN, NFPROTO_UNSPEC);
    result = netlink_dump(netfilter, &request, nft_list_chain, &list);
    for (size_t i = 0; i < list.count; i++) {
        struct nft_chain *chain = (struct nft_chain *)list.items + i;

        if (nft_chain_acts(netfilter, chain))
            add_chain(firewall, nft_kinds[chain->family], chain->table, chain->name);
    }
    free(list.items);
    host_close(netfilter);
    /* A kernel without nftables calls the request invalid. */
    return result < 0 && result != -EINVAL ? error_system(error, result, "can't read nftables") : 0;
}

/* The two families' requests have the same numbers and layouts; only their rules differ. */
static const struct legacy {
    const char *kind, *tables;
    int family, level;
    size_t rule_size; /* of a rule without matches, as a policy is */
} legacies[] = {
    {"iptables", "/proc/thread-self/net/ip_tables_names", AF_INET, SOL_IP,
     sizeof(struct ipt_entry)},
    {"ip6tables", "/proc/thread-self/net/ip6_tables_names", AF_INET6, SOL_IPV6,
     sizeof(struct ip6t_entry)},
};

static int read_legacy_table(struct host_firewall *firewall, const struct legacy *legacy,
                             int socket, struct ipt_getinfo *info)
{
    static const char *const chains[] = {"PREROUTING", "INPUT", "FORWARD", NULL, "POSTROUTING"};
    socklen_t size = sizeof(*info);

    if (getsockopt(socket, legacy->level, IPT_SO_GET_INFO, info, &size) < 0)
        return -errno;
    size = (socklen_t)sizeof(struct ipt_get_entries) + info->size;

    struct ipt_get_entries *rules = memory_array(1, size);
    memcpy(rules->name, info->name, sizeof(rules->name));
    rules->size = info->size;
    int result = getsockopt(socket, legacy->level, IPT_SO_GET_ENTRIES, rules, &size) ? -errno : 0;
    for (unsigned hook = 0; hook < COUNT_OF(chains) && !result; hook++) {
        struct xt_standard_target policy;

        if (!chains[hook] || !(info->valid_hooks & 1U << hook))
            continue;
        memcpy(&policy, (char *)(rules + 1) + info->underflow[hook] + legacy->rule_size,
               sizeof(policy));
        if (info->hook_entry[hook] != info->underflow[hook] || policy.verdict == -NF_DROP - 1)
            add_chain(firewall, legacy->kind, info->name, chains[hook]);
    }
    free(rules);
    return result;
}

/* Asks only for the tables in use: naming another would load it. */
static int read_legacy(struct host_firewall *firewall, const struct legacy *legacy,
                       struct error *error)
{
    FILE *tables = fopen(legacy->tables, "re");
    struct ipt_getinfo info = {0};
    int result = 0;

    if (!tables)
        return errno == ENOENT ? 0 : error_system(error, -errno, "can't read %s", legacy->tables);

    int descriptor = socket(legacy->family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    while (descriptor >= 0 && !result && fscanf(tables, "%31s", info.name) == 1)
        result = read_legacy_table(firewall, legacy, descriptor, &info);
    if (descriptor >= 0)
        close(descriptor);
    fclose(tables);
    return result < 0 ? error_system(error, result, "can't read %s", legacy->kind) : 0;
}

int host_firewall(struct host_firewall *firewall, struct error *error)
{
    *firewall = (struct host_firewall){0};
    if (!host_has_capability(CAP_NET_ADMIN))
        return error_set(error, -EPERM, "reading the firewall takes CAP_NET_ADMIN");

    int result = read_nftables(firewall, error);
    for (size_t i = 0; i < COUNT_OF(legacies) && !result; i++)
        result = read_legacy(firewall, &legacies[i], error);
    return result;
}
