/* VLANs and bonds. A kernel that lacks them skips these, and the virtual machine runs them. */
#include <net/if.h>
#include <stdlib.h>

#include "support.h"

enum {
    CLIENT_VLAN = 9,
    TARGET_VLAN = 7,
    OTHER_VLAN = 8,
    MAC_BYTES = 12,
    TAG_BYTES = 4,
};

#define ON_VLANS(mode, dies) CONFIG(mode, dies, "") "\ninterfaces: [front, front.9, back, back.7]"
#define TAGGED_DIE "{a: {targets: [10.7.0.2, '2001:db8:7::2']}}"

static void need(const char *kind, const char *options)
{
    char command[128];

    snprintf(command, sizeof(command), "ip link add link back name trial type %s %s", kind,
             options);
    if (system(command) != 0) // NOLINT(cert-env33-c): fixed text
        skip();
    rig_command("ip link del trial");
}

static struct frame tagged(struct frame frame, uint8_t vlan)
{
    const uint8_t tag[TAG_BYTES] = {0x81, 0, 0, vlan};

    if (!vlan)
        return frame;
    memmove(frame.bytes + MAC_BYTES + TAG_BYTES, frame.bytes + MAC_BYTES, frame.size - MAC_BYTES);
    memcpy(frame.bytes + MAC_BYTES, tag, TAG_BYTES);
    frame.size += TAG_BYTES;
    return frame;
}

/* What the box should make of a client's segment. */
static struct frame sent_on(struct segment segment, enum mode mode, struct endpoint target)
{
    struct frame frame = frame_of(segment);
    struct segment outer = {.from = target, .to = target, .protocol = IPPROTO_IPIP};

    if (mode == MODE_DIRECT)
        return frame;
    segment.to = target;
    segment.hops_used++;
    if (mode == MODE_NAT)
        return frame_of(segment);
    outer.from.address.bytes[2] = 0;
    outer.from.address.bytes[3] = 1;
    return frame_around(outer, frame.bytes + LINK_BYTES, frame.size - LINK_BYTES);
}

static void exchange(struct peers *peers, enum mode mode, uint8_t in, uint8_t out)
{
    static const struct {
        uint8_t flags, payload;
    } segments[] = {{SYN, 0}, {ACK, 0}, {ACK | PSH, 100}, {ACK, 0}, {ACK | PSH, 100}};

    for (size_t i = 0; i < COUNT_OF(segments); i++) {
        struct segment request = request_of(peers, segments[i].flags, segments[i].payload);

        expect_forwarded(peers->rig, FRONT, tagged(frame_of(request), in),
                         tagged(sent_on(request, mode, peers->target), out),
                         rig_target_mac(0).bytes);
        peers->client_seq += request.payload + !i;
        struct segment reply = reply_of(peers, request.flags | ACK, request.payload);
        struct frame frame = tagged(frame_of(reply), out);

        reply.from = peers->service;
        reply.hops_used++;
        if (mode == MODE_NAT)
            expect_forwarded(peers->rig, BACK, frame, tagged(frame_of(reply), in), rig_router_mac);
        peers->server_seq += request.payload + !i;
    }
}

static void tags_are_changed_added_and_removed(void **state)
{
    static const struct {
        enum mode mode;
        uint8_t out;
        const char *config;
    } setups[] = {
        {MODE_NAT, TARGET_VLAN, ON_VLANS("nat", TAGGED_DIE)},
        {MODE_DIRECT, TARGET_VLAN, ON_VLANS("direct", TAGGED_DIE)},
        {MODE_TUNNEL, TARGET_VLAN, ON_VLANS("tunnel", "{a: {targets: 10.7.0.2}}")},
        {MODE_NAT, 0, ON_VLANS("nat", ONE_DIE)},
        {MODE_TUNNEL, 0, ON_VLANS("tunnel", "{a: {targets: 10.2.1.0}}")},
    };

    need("vlan", "id 1");
    rig_command("set -e; for d in front back; do ethtool -K $d rxvlan off; done;"
                "ip link add link front name front.9 up type vlan id 9;"
                "ip link add link back name back.7 up type vlan id 7;"
                "ip address add 10.7.0.1/24 dev back.7;"
                "ip address add 2001:db8:7::1/64 dev back.7 nodad;"
                "for a in 10.7.0.2 2001:db8:7::2; do"
                " ip neighbour add $a lladdr 02:00:00:00:01:00 dev back.7; done;"
                "for a in 198.51.0.1 2001:1:c::; do ip route add $a dev front.9;"
                " ip neighbour add $a lladdr 02:00:00:00:00:03 dev front.9; done");
    struct rig *rig = start(state, setups[0].config);

    for (size_t i = 0; i < COUNT_OF(setups); i++) {
        rig_reload(rig, setups[i].config);
        EACH_FAMILY(family) {
            if (setups[i].mode == MODE_TUNNEL && *family == AF_INET6)
                continue;
            /* The clients from number 1000 on are the ones behind the VLAN. */
            for (uint32_t behind = 0; behind < 2; behind++) {
                struct peers peers = peers_of(rig, *family, behind * 1000 + i);

                peers.target = rig_target(0, *family, 80);
                if (setups[i].out)
                    peers.target =
                        frame_endpoint(*family == AF_INET ? "10.7.0.2:80" : "[2001:db8:7::2]:80");
                exchange(&peers, setups[i].mode, behind ? CLIENT_VLAN : 0, setups[i].out);
                expect_untouched(rig, FRONT,
                                 tagged(frame_of(request_of(&peers, ACK, 0)), OTHER_VLAN));
            }
        }
    }
}

static void a_packet_returns_by_the_member_that_it_came_by(void **state)
{
    static const char *const members[] = {"one", "two"};

    need("bond", "");
    rig_command(
        "set -e; ip link add team address 02:00:00:00:00:01 type bond mode balance-xor;"
        "for d in one two; do ip link add $d type veth peer name far$d;"
        " ip link set $d master team; ip link set far$d up; done; ip link set team up;"
        "ip address add 10.8.0.1/24 dev team; ip address add 2001:db8:8::1/64 dev team nodad;"
        "ip neighbour add 10.8.0.2 lladdr 02:00:00:00:01:00 dev team");
    struct rig *rig = start(state, CONFIG("direct", "{a: {targets: [10.8.0.2, '2001:db8:8::2']}}",
                                          "") "\ninterfaces: [front, team]");
    struct peers peers = peers_of(rig, AF_INET, 1);

    for (int i = 0; i < 8; i++) {
        struct frame frame = frame_of(request_of(&peers, i ? ACK : SYN, 0));

        frame_address(&frame, rig_own_macs[FRONT], rig_router_mac);
        assert_int_equal(rig_run(rig->xdp, (int)if_nametoindex(members[i % 2]), &frame, 1), XDP_TX);
        assert_memory_equal(frame.bytes, rig_target_mac(0).bytes, ETH_ALEN);
        peers.client_seq += !i;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(tags_are_changed_added_and_removed),
        TEST(a_packet_returns_by_the_member_that_it_came_by),
    };

    rig_enter();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
