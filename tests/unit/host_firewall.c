#include "host/firewall.h"
#include "host_lab.h"

static void expect_after(const char *commands, unsigned chains, const char *text)
{
    struct host_firewall firewall;
    struct error error;

    lab_run(commands);
    assert_int_equal(host_firewall(&firewall, &error), 0);
    assert_string_equal(firewall.text, text);
    assert_int_equal(firewall.chains, chains);
}

static void nftables_chains_that_act_are_named(void **state)
{
    lab_enter(state);
    expect_after("true", 0, "");
    if (!lab_try("nft add table inet t"))
        skip();
    expect_after("nft 'add chain inet t through { type filter hook forward priority 0; };"
                 "add chain inet t out { type filter hook output priority 0; policy drop; };"
                 "add chain inet t unhooked; add rule inet t unhooked drop'",
                 0, "");
    expect_after("nft add rule inet t through tcp dport 80 drop", 1, "nftables inet t through");
    expect_after("nft 'add chain inet t in { type filter hook input priority 0; policy drop; }'", 2,
                 "nftables inet t through, nftables inet t in");
    expect_after("for c in a b c; do nft \"add chain inet t $c"
                 " { type filter hook prerouting priority 0; policy drop; }\"; done",
                 5, "nftables inet t through, nftables inet t in, nftables inet t a and more");
    expect_after("nft 'add table inet t { flags dormant; }'", 0, "");
}

static void legacy_chains_that_act_are_named(void **state)
{
    lab_enter(state);
    if (!lab_try("iptables-legacy -A OUTPUT -j DROP && ip6tables-legacy -A OUTPUT -j DROP"))
        skip();
    expect_after("true", 0, "");
    expect_after("ip6tables-legacy -P FORWARD DROP", 1, "ip6tables filter FORWARD");
    expect_after("iptables-legacy -A INPUT -j DROP && iptables-legacy -P FORWARD DROP", 3,
                 "iptables filter INPUT, iptables filter FORWARD, ip6tables filter FORWARD");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(nftables_chains_that_act_are_named),
        lab_test(legacy_chains_that_act_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
