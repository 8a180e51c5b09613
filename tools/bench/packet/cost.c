#include "measure.h"

#include <bpf/bpf.h>
#include <err.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "katran.h"
#include "rig.h"

enum {
    ROUND_PACKETS = 120000,
    ROUND_SYNS = 10000, /* few, so that all rounds together are no flood */
    FLOOD_WARM_UP = 6 * SCENARIO_MAX_FLOWS,
    RIVAL_PACKETS = 15000000, /* many, since the kernel sleeps before and after each run */
    OPENING_BATCH = 100000,
    SETTLING_MS = 400, /* enough for a SYN to stop counting, too little for a request */
    SURVEY_MS = 1200,
    WARM_UP_PASSES = 2, /* the second is the first to acknowledge an answer */
};

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, unsigned count)
{
    qsort(values, count, sizeof(*values), compare);
    return values[count / 2];
}

void measure_pin(unsigned nth_cpu)
{
    static cpu_set_t allowed;
    cpu_set_t one;

    if (!CPU_COUNT(&allowed))
        sched_getaffinity(0, sizeof(allowed), &allowed);
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && nth_cpu-- == 0)
            CPU_SET(cpu, &one);
    }
    if (sched_setaffinity(0, sizeof(one), &one) != 0)
        err(EXIT_SKIPPED, "skipped: too few CPUs");
}

/* Local mode needs sockets to hand connections to. They last as long as the process. */
static void listen_as_dies(const struct scenario *scenario)
{
    for (uint32_t die = 0; die < scenario_dies(scenario); die++) {
        struct endpoint any = {{.family = scenario->v6 ? AF_INET6 : AF_INET},
                               SCENARIO_PORT + 1 + die};
        struct sockaddr_storage address;
        socklen_t size = endpoint_to_sockaddr(&any, &address);
        int fd = socket(any.address.family, SOCK_STREAM, 0);

        if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, 1) != 0)
            err(EXIT_FAILURE, "cannot listen");
    }
    /* The balancer looks for them in other processes. */
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
    }
}

struct subject {
    const struct scenario *scenario;
    struct feeder feeder;
    const struct katran *katran; /* NULL for dielb */
    double net[MOST_ROUNDS];
};

static void prepare(struct subject *subject, uint32_t first)
{
    const struct scenario *scenario = subject->scenario;
    bool replies = !subject->katran && scenario->mode == MODE_NAT;
    struct feeder *feeder = &subject->feeder;

    scenario_script_opening(scenario, feeder, first, replies);
    for (uint32_t done = 0; done < scenario->flows; done += OPENING_BATCH) {
        uint32_t left = scenario->flows - done;

        if (subject->katran)
            katran_end_flood(subject->katran);
        feeder_run(feeder,
                   (left < OPENING_BATCH ? left : OPENING_BATCH) * feeder->script->step_count);
    }
    scenario_script_traffic(scenario, feeder, first, replies);
    if (scenario->traffic == TRAFFIC_FLOOD)
        feeder_run(feeder, FLOOD_WARM_UP);
    else if (scenario->traffic != TRAFFIC_SYN)
        feeder_run(feeder, WARM_UP_PASSES * scenario->flows * feeder->script->step_count);
}

static void time_round(struct rig *rig, struct subject *subject, unsigned round)
{
    const struct scenario *scenario = subject->scenario;
    uint32_t packets = scenario->traffic == TRAFFIC_SYN ? ROUND_SYNS : ROUND_PACKETS;
    bool passes =
        scenario->traffic == TRAFFIC_FOREIGN || (!subject->katran && scenario->mode == MODE_LOCAL);

    if (subject->katran && scenario->traffic == TRAFFIC_SYN)
        katran_end_flood(subject->katran);
    double baseline = feeder_baseline(&subject->feeder, packets);

    rig_wait(rig, 0); /* the daemon runs beside real traffic too */
    struct feeding feeding = feeder_run(&subject->feeder, packets);

    if (passes ? feeding.verdict != XDP_PASS : feeding.verdict < XDP_TX)
        errx(EXIT_FAILURE, "%s gave verdict %d", subject->katran ? "Katran" : "dielb",
             feeding.verdict);
    subject->net[round] = feeding.ns - baseline;
}

/* Every request was answered, so however fast they came, none may stay in a count. */
static void verify_none_pending(struct rig *rig)
{
    rig_wait(rig, SETTLING_MS);
    const struct snapshot_service *service = &rig_look(rig)->services[0];

    for (size_t i = 0; i < service->die_count; i++) {
        if (service->dies[i].pending)
            errx(EXIT_FAILURE, "%s still has pending requests", service->dies[i].name);
    }
}

/* A figure counts only if the packets took the path that it claims. */
static void verify(struct rig *rig, const struct scenario *scenario)
{
    const struct snapshot *seen = rig_look(rig);
    uint64_t drops = 0, fallbacks = 0, requests = 0;
    uint64_t flows = (uint64_t)scenario->flows * (1 + scenario->two_cpus);

    for (int i = 0; i < DROP_COUNT; i++)
        drops += seen->drops[i];
    for (size_t i = 0; i < seen->service_count; i++) {
        for (int j = 0; j < FALLBACK_COUNT; j++)
            fallbacks += seen->services[i].fallbacks[j];
        for (size_t j = 0; j < seen->services[i].die_count; j++)
            requests += seen->services[i].dies[j].requests_total;
    }
    if (scenario->traffic == TRAFFIC_FLOOD ? fallbacks < ROUND_PACKETS
                                           : drops + fallbacks > flows / 10000)
        errx(EXIT_FAILURE, "%ju drops and %ju fallbacks", (uintmax_t)drops, (uintmax_t)fallbacks);
    if (seen->flows < flows - flows / 10000 || seen->events[EVENT_SLOW_PATH] ||
        (scenario->traffic == TRAFFIC_REQUESTS && requests < ROUND_PACKETS / 2))
        errx(EXIT_FAILURE, "%ju flows and %ju requests", (uintmax_t)seen->flows,
             (uintmax_t)requests);
}

struct rival {
    struct subject subject;
    pthread_t thread;
    bool stop;
};

/* Keeps a second CPU busy with other flows of the same dies. */
static void *run_rival(void *context)
{
    struct rival *rival = context;

    measure_pin(1);
    while (!__atomic_load_n(&rival->stop, __ATOMIC_RELAXED))
        feeder_run(&rival->subject.feeder, RIVAL_PACKETS);
    return NULL;
}

static struct rig *open_rig(const struct scenario *scenario)
{
    char *config = scenario_config(scenario);

    rig_enter();
    if (scenario->mode == MODE_LOCAL)
        listen_as_dies(scenario);
    struct rig *rig = rig_open(config);
    struct error unready;

    free(config);
    for (int i = 0; i < 50 && balancer_ready(&rig->balancer, NULL, &unready) < 0; i++)
        rig_wait(rig, 100);
    return rig;
}

/* Until the porch is at rest, and the daemon has surveyed the routes that replies take. */
static void settle(struct rig *rig, const struct scenario *scenario)
{
    for (int i = 0; i < 50 && rig_sweeper(rig)->porch_use == PORCH_CLOSING; i++)
        rig_wait(rig, 100);
    if (scenario->mode == MODE_NAT && scenario->flows > 1)
        rig_wait(rig, SURVEY_MS);
}

struct cost measure_cost(const struct scenario *scenario, const struct measure_options *options)
{
    measure_pin(0);
    struct rig *rig = open_rig(scenario);
    /* Direct and tunnel boxes have one arm, as Katran does. */
    int front = rig->ifindex[scenario->mode == MODE_NAT ? FRONT : BACK];
    struct katran katran = {.program = -1};
    struct subject own = {scenario, feeder_open(rig->xdp, true, front), NULL, {0}};
    struct subject peer = {.scenario = scenario, .katran = &katran};
    struct rival rival = {.subject.scenario = scenario};

    prepare(&own, 0);
    if (options->katran && !scenario->two_cpus)
        katran = katran_open(options->katran, scenario);
    if (katran.program >= 0) {
        peer.feeder = feeder_open(katran.program, false, front);
        prepare(&peer, 0);
    }
    if (scenario->two_cpus) {
        rival.subject.feeder = feeder_open(rig->xdp, true, front);
        prepare(&rival.subject, SCENARIO_MAX_FLOWS);
        pthread_create(&rival.thread, NULL, run_rival, &rival);
    }
    settle(rig, scenario);
    for (unsigned round = 0; round < options->rounds; round++) {
        time_round(rig, &own, round);
        if (katran.program >= 0)
            time_round(rig, &peer, round);
    }
    __atomic_store_n(&rival.stop, true, __ATOMIC_RELAXED);
    if (scenario->two_cpus)
        pthread_join(rival.thread, NULL);
    verify(rig, scenario);
    if (scenario->traffic == TRAFFIC_REQUESTS && scenario->mode == MODE_NAT)
        verify_none_pending(rig);
    rig_close(rig);
    return (struct cost){median(own.net, options->rounds), median(peer.net, options->rounds)};
}

static double time_egress(int program, const struct frame *reply)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = reply->bytes, .data_size_in = reply->size,
                .repeat = ROUND_PACKETS);
    double start = feeder_cpu_ns();

    if (bpf_prog_test_run_opts(program, &run) != 0)
        err(EXIT_FAILURE, "cannot run the tc program");
    return (feeder_cpu_ns() - start) / ROUND_PACKETS;
}

struct cost measure_egress(const struct scenario *scenario, const struct measure_options *options)
{
    measure_pin(0);
    struct rig *rig = open_rig(scenario);
    struct subject own = {scenario, feeder_open(rig->xdp, true, rig->ifindex[FRONT]), NULL, {0}};
    struct segment segment = scenario_from_server(scenario, ACK, 1000);
    int program = rig_egress_program(rig);
    uint64_t replies = 0;

    segment.from = scenario_service(scenario, 0);
    struct frame reply = frame_of(segment);
    prepare(&own, 0);
    for (unsigned round = 0; round < options->rounds; round++)
        own.net[round] = time_egress(program, &reply);
    const struct snapshot_service *seen = &rig_look(rig)->services[0];
    for (size_t i = 0; i < seen->die_count; i++)
        replies += seen->dies[i].packets_out_total;
    if (replies < ROUND_PACKETS)
        errx(EXIT_FAILURE, "only %ju replies were seen", (uintmax_t)replies);
    rig_close(rig);
    return (struct cost){median(own.net, options->rounds), 0};
}
