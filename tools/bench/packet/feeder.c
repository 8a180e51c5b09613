#include "feeder.h"

#include <bpf/bpf.h>
#include <err.h>
#include <netinet/in.h>
#include <time.h>

#include "feeder.skel.h"
#include "rig.h"

enum {
    SUBJECT,
    BASELINE
};

struct feeder feeder_open(int subject, bool frags, int ifindex)
{
    struct feeder_programs *programs = feeder_programs__open();

    if (!programs)
        err(EXIT_FAILURE, "cannot open the feeder");
    bpf_program__set_flags(programs->progs.feed, frags ? BPF_F_XDP_HAS_FRAGS : 0);
    bpf_program__set_flags(programs->progs.empty, frags ? BPF_F_XDP_HAS_FRAGS : 0);
    if (feeder_programs__load(programs) != 0)
        err(EXIT_FAILURE, "cannot load the feeder");
    int callees[] = {[SUBJECT] = subject, [BASELINE] = bpf_program__fd(programs->progs.empty)};

    for (uint32_t i = subject < 0; i <= BASELINE; i++) {
        if (bpf_map_update_elem(bpf_map__fd(programs->maps.subjects), &i, &callees[i], 0) != 0)
            err(EXIT_FAILURE, "the feeder cannot call the program");
    }
    return (struct feeder){programs, &programs->bss->own_script, ifindex};
}

void feeder_close(struct feeder *feeder)
{
    feeder_programs__destroy(feeder->programs);
}

void feeder_begin(struct feeder *feeder, uint32_t first, uint32_t count, bool scattered)
{
    enum {
        PRIME = 611953
    };

    *feeder->script = (struct script){.first_flow = first,
                                      .flows = count,
                                      .stride = (scattered ? PRIME : 1) % count,
                                      .services = 1};
}

struct step *feeder_add(struct feeder *feeder, struct segment segment, bool from_server,
                        uint32_t seq_step, uint32_t ack_step)
{
    struct step *step = &feeder->script->steps[feeder->script->step_count++];
    bool v6 = segment.to.address.family == AF_INET6;
    uint32_t source_tail = LINK_BYTES + (v6 ? 20 : 12);
    uint32_t destination_tail = LINK_BYTES + (v6 ? 36 : 16);
    struct frame frame = frame_of(segment);

    frame_address(&frame, rig_own_macs[from_server], rig_router_mac);
    *step = (struct step){
        .client_at = from_server ? destination_tail : source_tail,
        .service_at = from_server || feeder->script->services == 1 ? 0 : destination_tail + 2,
        .seq_at = segment.protocol == IPPROTO_UDP ? 0 : destination_tail + 8,
        .seq = segment.seq,
        .ack = segment.ack,
        .seq_step = seq_step,
        .ack_step = ack_step,
        .answers_at = from_server ? source_tail : 0,
        .answers_from = destination_tail,
    };
    memcpy(step->frame, frame.bytes, sizeof(step->frame));
    return step;
}

double feeder_cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

struct feeding feeder_run(struct feeder *feeder, uint32_t packets)
{
    struct frame frame = {.size = STEP_BYTES};
    double start = feeder_cpu_ns();
    int verdict =
        rig_run(bpf_program__fd(feeder->programs->progs.feed), feeder->ifindex, &frame, packets);

    return (struct feeding){(feeder_cpu_ns() - start) / packets, verdict};
}

double feeder_baseline(struct feeder *feeder, uint32_t packets)
{
    struct script before = *feeder->script;

    feeder->script->subject = BASELINE;
    double ns = feeder_run(feeder, packets).ns;
    *feeder->script = before;
    return ns;
}

void feeder_attach_sink(struct feeder *feeder, int ifindex)
{
    feeder->programs->links.sink = bpf_program__attach_xdp(feeder->programs->progs.sink, ifindex);
    if (!feeder->programs->links.sink)
        err(EXIT_FAILURE, "cannot attach the sink");
}
