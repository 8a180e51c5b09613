/* The programs. Each stage of their work has a header of its own. */
#include "ingress.h"
#include "local.h"
#include "sweep.h"
#include "unwrap.h"
#include "ways.h"

/* bpf_fib_lookup and timers are only for programs under a GPL-compatible licence. */
char licence[] SEC("license") = "Dual BSD/GPL";

SEC("xdp.frags")
int dielb_xdp(struct xdp_md *context)
{
    return go_by(context, WAY_FIRST, false);
}

/* Loaded instead where an interface is a VLAN. It has no stepping program to turn to. */
SEC("xdp.frags")
int dielb_xdp_vlan(struct xdp_md *context)
{
    return go_by(context, WAY_FIRST, true);
}

SEC("xdp.frags")
int dielb_stepping(struct xdp_md *context)
{
    return go_by(context, WAY_STEPPING, false);
}

SEC("xdp.frags")
int dielb_unwrapping(struct xdp_md *context)
{
    if (unwrap(context))
        bpf_tail_call_static(context, &ways, WAY_FIRST);
    else
        bpf_tail_call_static(context, &ways, WAY_LONG);
    return XDP_PASS;
}

SEC("xdp.frags")
int dielb_long_way(struct xdp_md *context)
{
    return handle_any_packet(context);
}

/* Runs on the CPU that a packet was steered to; what never arrives was lost to a full queue. */
SEC("xdp.frags/cpumap")
int dielb_steered(struct xdp_md *context)
{
    (void)context;
    count_event(EVENT_STEER_ARRIVED);
    return XDP_PASS;
}

SEC("tc")
int dielb_ingress(struct __sk_buff *skb)
{
    struct ethhdr *ethernet = frame_at(FRAME(skb), 0, sizeof(*ethernet));

    if (!ethernet)
        return TC_ACT_UNSPEC;
    bool handed_over = *(__u32 *)ethernet->h_source == (__u32)settings.mark;
    __u32 hop = *(__u16 *)&ethernet->h_source[4];

    if (likely(!handed_over && !SLOT(plans, READ_ONCE(active_plan))->assigns_by_lookup))
        return TC_ACT_UNSPEC;
    struct packet p = {.plan = READ_ONCE(active_plan)};
    __u32 l3 = parse_ethernet(FRAME(skb), &p);

    if (!l3 || !parse_ip(FRAME(skb), &p, l3, p.v6))
        return TC_ACT_UNSPEC;
    if (handed_over)
        return send_handed_over(skb, &p, hop);
    if (has_ports(&p) && parse_ports(FRAME(skb), &p) && parse_segment(FRAME(skb), &p))
        assign_by_lookup(skb, &p);
    return TC_ACT_UNSPEC;
}

INLINE int handle_egress(struct __sk_buff *skb, struct packet *p, __u32 l3, bool v6)
{
    if (!parse_ip(FRAME(skb), p, l3, v6) || !has_ports(p) || !parse_ports(FRAME(skb), p))
        return TC_ACT_UNSPEC;
    p->entry = find_source(p, v6).entry;
    if (p->entry & INDEX_IS_FRONTEND)
        watch_reply(skb, p, v6);
    else if (settings.one_way)
        return send_probe(skb, p);
    return TC_ACT_UNSPEC;
}

SEC("tc")
int dielb_egress(struct __sk_buff *skb)
{
    struct packet p = {.plan = READ_ONCE(active_plan)};
    __u32 l3 = parse_ethernet(FRAME(skb), &p);

    if (!l3)
        return TC_ACT_UNSPEC;
    return p.v6 ? handle_egress(skb, &p, l3, true) : handle_egress(skb, &p, l3, false);
}

SEC("sk_lookup")
int dielb_lookup(struct bpf_sk_lookup *context)
{
    struct packet p = {.plan = READ_ONCE(active_plan)};

    parse_lookup(context, &p);
    /* Port 0 marks our own questions to the kernel. */
    return p.source_port ? deliver(context, &p) : SK_PASS;
}

/* Never attached: the daemon runs it once. */
SEC("xdp")
int dielb_sweep(struct xdp_md *context)
{
    (void)context;
    return sweep_start() ? XDP_ABORTED : XDP_PASS;
}
