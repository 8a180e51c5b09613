/* Counters, kept per CPU, and the trace that explains them. */
#pragma once

#include "lookup.h"

INLINE struct cpu_state *this_cpu(void)
{
    return array_at(&cpu_states, 0);
}

INLINE union counter_row *row_of(__u32 account)
{
    return array_at(&counters, account * settings.rows_per_account + bpf_get_smp_processor_id());
}

INLINE void count_event(enum event event)
{
    struct totals *own = array_at(&totals, bpf_get_smp_processor_id());

    if (own)
        own->events[event]++;
}

INLINE void count_packet(const struct packet *p, bool from_server)
{
    union counter_row *row = row_of(flow_die(p->state));

    if (!row)
        return;
    if (from_server) {
        row->die.packets_out++;
        row->die.bytes_out += p->length;
    } else {
        row->die.packets_in++;
        row->die.bytes_in += p->length;
    }
}

/* The daemon keeps moving the deadline, so a trace ends even if the daemon is killed. */
INLINE bool tracing(void)
{
    struct sweep_status *status = array_at(&sweep_status, 0);

    return status && unlikely(status->trace_until_ns) &&
           bpf_ktime_get_ns() < status->trace_until_ns;
}

GLOBAL int trace_emit(const struct packet *p, __u32 kind, __u32 reason)
{
    struct cpu_state *cpu = this_cpu();

    if (!p || !cpu)
        return 0;
    struct trace_record *record = bpf_ringbuf_reserve(&traces, sizeof(*record), 0);
    if (!record) {
        count_event(EVENT_TRACE_LOST);
        return 0;
    }
    record->client = *client_address(p);
    record->client_port = client_port(p);
    record->endpoint = p->key >> FLOW_KEY_ENDPOINT_SHIFT ?: (__u16)p->entry;
    record->die = flow_die(p->state);
    record->kind = kind;
    record->reason = reason;
    record->v6 = p->v6;
    record->score_count =
        kind == TRACE_KIND_CHOICE && reason < POLICY_ROUND_ROBIN ? cpu->score_count : 0;
    __builtin_memcpy(record->scores, cpu->scores, sizeof(record->scores));
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 0;
}

INLINE void trace(const struct packet *p, enum trace_kind kind, __u32 reason)
{
    if (tracing())
        trace_emit(p, kind, reason);
}

GLOBAL int count_drop(const struct packet *p, __u32 reason)
{
    struct totals *own = array_at(&totals, bpf_get_smp_processor_id());

    if (own)
        (*SLOT(own->drops, reason))++;
    trace(p, TRACE_KIND_DROP, reason);
    return 0;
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
    union counter_row *row = row_of(frontend_of(p)->service);

    if (row)
        row->words[masked(reason, 16)]++;
    trace(p, TRACE_KIND_FALLBACK, reason);
}
