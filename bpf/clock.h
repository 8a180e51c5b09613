/* Time for response times, and what each CPU tells from the pace of its packets. */
#pragma once

#include "count.h"

/*
 * Reading the clock costs as much as forwarding a packet. The first 32 uses in a jiffy read it,
 * and later ones ever more rarely, so under steady load it lags by 3% of a jiffy at most.
 */
INLINE __u32 clock_us(struct cpu_state *cpu, __u32 now)
{
    if (cpu->clock_jiffy != now) {
        cpu->clock_jiffy = now;
        cpu->clock_uses = cpu->clock_next_read = 0;
    }
    if (cpu->clock_uses++ >= cpu->clock_next_read) {
        cpu->clock_next_read = cpu->clock_uses + cpu->clock_uses / 32;
        cpu->clock_us = bpf_ktime_get_ns() / 1000;
    }
    return cpu->clock_us;
}

/* Each request and each answer reads the clock. */
INLINE struct credits *credits_if_busy(const struct cpu_state *cpu, __u32 now)
{
    if (cpu->clock_jiffy != now || cpu->clock_uses * settings.hz < BUSY_STEPS_PER_SECOND)
        return NULL;
    return array_at(&credits, bpf_get_smp_processor_id());
}

/*
 * A stranger is a packet with no flow. When those that never prove real would turn the table over
 * within a second, a real client's slot could be gone before its handshake ends: a flood.
 */
INLINE bool note_stranger(struct cpu_state *cpu, __u32 now)
{
    if (now - cpu->flood_window >= seconds(1)) {
        cpu->flood_window = now;
        cpu->strangers = 0;
    }
    if (++cpu->strangers > (__s32)settings.flood_rate) {
        cpu->flooded = true;
        cpu->flood_seen = now;
    } else if (cpu->flooded && now - cpu->flood_seen > seconds(2)) {
        cpu->flooded = false;
    }
    return cpu->flooded;
}

INLINE void forget_stranger(__u64 state)
{
    struct cpu_state *cpu = this_cpu();

    /* Under a flood its SYN was a stranger as well. */
    if (cpu)
        cpu->strangers -= state & FLOW_ADOPTED ? 2 : 1;
}
