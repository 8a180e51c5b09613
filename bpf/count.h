/* Counters, kept per CPU, and the trace that explains them. */
#pragma once

#include "cpu.h"
#include "lookup.h"

INLINE void *own_counters(void)
{
    return array_at(&counters, bpf_get_smp_processor_id());
}

/* This CPU's part of the maps. */
struct own {
    struct cpu_state *state;
    void *counters;
};

INLINE bool find_own(struct own *own)
{
    __u32 cpu = bpf_get_smp_processor_id();

    own->state = bpf_map_lookup_elem(&cpu_states, &cpu);
    if (unlikely(!own->state))
        return false;
    own->counters = bpf_map_lookup_elem(&counters, &cpu);
    return likely(own->counters);
}

/* An account that only newer programs have room for is counted as 0, which nobody reads. */
INLINE void *counter_in(void *counts, enum counter_part part, __u64 account)
{
    __u64 accounts = settings.accounts;

    /* In assembly, so that the verifier sees the check on the very register that is used. */
    __asm__("if %0 < %1 goto +1\n%0 = 0" : "+r"(account) : "r"(accounts));
    return counts + counter_offset(accounts, part, account);
}

INLINE union counter_row *row_in(void *counts, __u64 account)
{
    return counter_in(counts, COUNTERS_ROW, account);
}

INLINE void count_event(enum event event)
{
    struct totals *own = array_at(&totals, bpf_get_smp_processor_id());

    if (own)
        own->events[event]++;
}

INLINE void count_packet(const struct packet *p, void *counts, bool from_server)
{
    struct volume *volume =
        counter_in(counts, from_server ? COUNTERS_OUT : COUNTERS_IN, flow_die(p->state));

    volume->packets++;
    volume->bytes += p->length;
}

/* The daemon keeps moving the deadline, so a trace ends even if the daemon is killed. */
INLINE bool tracing(void)
{
    return unlikely(sweep_status.trace_until_ns) &&
           bpf_ktime_get_ns() < sweep_status.trace_until_ns;
}

/* `key` is a flow's, with the family in place of the address. `what` is the kind and the reason. */
GLOBAL int trace_emit(__u64 client_head, __u64 client_tail, __u64 key, __u32 die, __u32 what)
{
    struct cpu_state *cpu = this_cpu();

    if (!cpu)
        return 0;
    struct trace_record *record = bpf_ringbuf_reserve(&traces, sizeof(*record), 0);
    if (!record) {
        count_event(EVENT_TRACE_LOST);
        return 0;
    }
    record->client = (struct ip){{client_head, client_tail}};
    record->client_port = key >> FLOW_KEY_PORT_SHIFT;
    record->endpoint = key >> FLOW_KEY_ENDPOINT_SHIFT;
    record->v6 = (__u32)key;
    record->die = die;
    record->kind = what >> 8;
    record->reason = what;
    record->score_count = record->kind == TRACE_KIND_CHOICE && record->reason < POLICY_ROUND_ROBIN
                              ? cpu->score_count
                              : 0;
    __builtin_memcpy(record->scores, cpu->scores, sizeof(record->scores));
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 0;
}

/* Passes values, since a packet that a call has seen must be kept in memory on every path. */
INLINE void trace(const struct packet *p, enum trace_kind kind, __u32 reason)
{
    if (!tracing())
        return;
    __u64 endpoint = p->key >> FLOW_KEY_ENDPOINT_SHIFT ?: (__u16)p->entry;

    trace_emit(client_address(p).word[0], client_address(p).word[1],
               endpoint << FLOW_KEY_ENDPOINT_SHIFT | (__u64)client_port(p) << FLOW_KEY_PORT_SHIFT |
                   p->v6,
               flow_die(p->state), kind << 8 | reason);
}

/* `p` may be NULL. */
INLINE void count_drop(const struct packet *p, enum drop reason)
{
    struct totals *own = array_at(&totals, bpf_get_smp_processor_id());

    if (own)
        own->drops[reason]++;
    if (p)
        trace(p, TRACE_KIND_DROP, reason);
}

INLINE enum outcome drop(const struct packet *p, enum drop reason)
{
    count_drop(p, reason);
    return DROPPED;
}

INLINE int drop_frame(const struct packet *p, enum drop reason)
{
    count_drop(p, reason);
    return XDP_DROP;
}

INLINE void count_fallback(const struct packet *p, enum fallback reason)
{
    _Static_assert(FALLBACK_COUNT <= 8, "the mask below must reach every reason");
    void *counts = own_counters();

    if (counts)
        row_in(counts, frontend_of(p)->service)->fallbacks[masked(reason, 8)]++;
    trace(p, TRACE_KIND_FALLBACK, reason);
}
