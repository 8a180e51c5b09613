/* Writes a fresh packet, then hands it to the subject. A repeated test run would not restore it. */
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "script.h"

enum {
    FIRST_CLIENT = 100 << 24 | 64 << 16
}; /* 100.64.0.0 */

struct script own_script;

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __type(key, __u32);
    __type(value, __u32);
    __uint(max_entries, 2);
} subjects SEC(".maps");

static __always_inline void *at(void *data, __u64 offset)
{
    __asm__ volatile("" : "+r"(offset));
    return data + (offset & 63);
}

static __always_inline void advance(struct script *script)
{
    if (++script->step < script->step_count)
        return;
    script->step = 0;
    script->flow += script->stride;
    if (script->flow >= script->flows)
        script->flow -= script->flows;
    if (++script->fed == script->flows) {
        script->fed = 0;
        script->round++;
    }
}

static __always_inline void fill(void *data, const struct script *script, const struct step *step,
                                 __u32 answered)
{
    __u32 flow = script->first_flow + script->flow;

#pragma unroll
    for (int i = 0; i < STEP_BYTES / 8; i++)
        ((__u64 *)data)[i] = step->frame[i];
    *(__be32 *)at(data, step->client_at) = bpf_htonl(FIRST_CLIENT + flow);
    if (step->service_at)
        *(__be16 *)at(data, step->service_at) = bpf_htons(flow % script->services);
    if (step->answers_at)
        *(__u32 *)at(data, step->answers_at) = answered;
    if (step->seq_at) {
        __be32 *numbers = at(data, step->seq_at);

        numbers[0] = bpf_htonl(step->seq + step->seq_step * script->round);
        numbers[1] = bpf_htonl(step->ack + step->ack_step * script->round);
    }
}

SEC("xdp")
int feed(struct xdp_md *context)
{
    struct script *script = &own_script;
    const struct step *step = &script->steps[script->step % MOST_STEPS];

    /* Undoes what a tunnel added. Always called, so that the baseline pays for it too. */
    if (bpf_xdp_adjust_head(context, (int)(context->data_end - context->data) - STEP_BYTES))
        return XDP_ABORTED;
    void *data = (void *)(long)context->data;
    if (data + STEP_BYTES > (void *)(long)context->data_end)
        return XDP_ABORTED;
    fill(data, script, step, *(__u32 *)at(data, step->answers_from));
    advance(script);
    bpf_tail_call(context, &subjects, script->subject);
    return XDP_ABORTED;
}

/* The baseline: what the feeder costs alone. */
SEC("xdp")
int empty(struct xdp_md *context)
{
    (void)context;
    return XDP_TX;
}

SEC("xdp")
int sink(struct xdp_md *context)
{
    (void)context;
    return XDP_DROP;
}

char licence[] SEC("license") = "Dual BSD/GPL";
