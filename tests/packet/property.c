/* Seeded random packets from several CPUs at once, against a plain model of the counts. */
#include "support.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

enum {
    THREADS = 4,
    FLOWS = 150,
    STEPS = 15000,
    DIES = 2
};

struct modelled {
    struct peers peers;
    unsigned die;
    bool open, asking, client_done, server_done;
};

struct player {
    struct modelled *flows;
    unsigned index, seed;
    uint64_t connections[DIES], requests[DIES];
};

static void begin(struct player *player, struct modelled *flow)
{
    flow->peers.client_seq += 1U << 28;
    flow->peers.server_seq += 1U << 28;
    *flow = (struct modelled){.peers = flow->peers, .open = true};
    flow->die = shake_hands(&flow->peers);
    player->connections[flow->die]++;
}

static void client_acts(struct player *player, struct modelled *flow, unsigned dice)
{
    size_t size = dice % 3 ? 8 + dice % 1300 : dice % 8;
    struct peers forger = flow->peers;

    forger.client_seq += (1U << 26) + dice % (1U << 30);
    if (dice % 29 == 0) {
        client_sends(&flow->peers, RST, 0);
        flow->open = false;
    } else if (dice % 7 == 0) {
        assert_int_equal(client_sends(&forger, dice % 2 ? RST : FIN | ACK, 0), flow->die);
    } else if (dice % 19 == 0 && !flow->client_done) {
        client_sends(&flow->peers, FIN | ACK, 0);
        flow->client_done = true;
    } else if (!flow->client_done) {
        assert_int_equal(client_sends(&flow->peers, ACK, size), flow->die);
        if (size >= 8 && !flow->asking && !flow->server_done) {
            player->requests[flow->die]++;
            flow->asking = true;
        }
    }
}

static void server_acts(struct modelled *flow, unsigned dice)
{
    size_t size = dice % 3 && !flow->server_done ? 1 + dice % 1300 : 0;

    if (dice % 31 == 0) {
        server_sends(&flow->peers, RST, 0);
        flow->open = false;
    } else if (dice % 17 == 0 && !flow->server_done) {
        server_sends(&flow->peers, FIN | ACK, size);
        flow->server_done = true;
        flow->asking = false;
    } else {
        server_sends(&flow->peers, ACK, size);
        flow->asking &= !size;
    }
}

static void take_cpu(unsigned index)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(index % get_nprocs(), &one);
    sched_setaffinity(0, sizeof(one), &one);
}

static void *play_by_the_rules(void *context)
{
    struct player *player = context;

    take_cpu(player->index);
    for (int step = 0; step < STEPS; step++) {
        struct modelled *flow = &player->flows[rand_r(&player->seed) % FLOWS];
        unsigned dice = rand_r(&player->seed);

        if (!flow->open)
            begin(player, flow);
        else if (rand_r(&player->seed) % 2)
            client_acts(player, flow, dice);
        else
            server_acts(flow, dice);
        flow->open &= !(flow->client_done && flow->server_done);
    }
    return NULL;
}

/* All players use the same flows, and send anything at all. */
static void *play_wildly(void *context)
{
    static const uint8_t kinds[] = {ACK, ACK, ACK, ACK, ACK, SYN, SYN | ACK, FIN | ACK, RST, 0x3f};
    struct player *player = context;

    take_cpu(player->index);
    for (int step = 0; step < STEPS; step++) {
        struct peers peers = player->flows[rand_r(&player->seed) % 6].peers;
        uint8_t flags = kinds[rand_r(&player->seed) % COUNT_OF(kinds)];
        size_t size = rand_r(&player->seed) % 2 ? 100 : 0;
        enum side side = rand_r(&player->seed) % 2;

        peers.target = rig_target(rand_r(&player->seed) % DIES, peers.client.address.family, 80);
        peers.server_seq += rand_r(&player->seed) % 2;
        int verdict =
            send_segment(peers.rig, side, (side ? reply_of : request_of)(&peers, flags, size));
        assert_int_not_equal(verdict, XDP_ABORTED);
    }
    return NULL;
}

static struct modelled flows[THREADS][FLOWS];
static struct player players[THREADS];

static void deal(struct rig *rig, bool shared)
{
    for (unsigned i = 0; i < THREADS; i++) {
        players[i] = (struct player){.flows = flows[shared ? 0 : i], .index = i, .seed = 1 + i};
        for (unsigned j = 0; j < FLOWS; j++)
            flows[i][j] = (struct modelled){.peers = peers_of(rig, families[j % 2], i * FLOWS + j)};
    }
}

/* Afterwards nothing is pending merely for being new. */
static void play(struct rig *rig, void *(*strategy)(void *))
{
    pthread_t threads[THREADS];

    for (unsigned i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, strategy, &players[i]);
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    rig_wait(rig, 500);
}

static void counts_equal_the_model(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", TWO_DIES, ""));

    deal(rig, false);
    play(rig, play_by_the_rules);
    for (unsigned die = 0; die < DIES; die++) {
        const struct snapshot_die *seen = &rig_look(rig)->services[0].dies[die];
        struct snapshot_die expected = {0};

        for (unsigned i = 0; i < THREADS; i++) {
            expected.connections_total += players[i].connections[die];
            expected.requests_total += players[i].requests[die];
            for (const struct modelled *flow = flows[i]; flow < flows[i] + FLOWS; flow++) {
                expected.connections += flow->open && flow->die == die;
                expected.pending += flow->open && flow->die == die && flow->asking;
            }
        }
        assert_true(expected.pending > 10);
        assert_int_equal(seen->connections, expected.connections);
        assert_int_equal(seen->pending, expected.pending);
        assert_int_equal(seen->connections_total, expected.connections_total);
        assert_int_equal(seen->requests_total, expected.requests_total);
    }
}

static void tally(void *context, const struct snapshot_flow *flow)
{
    struct snapshot_die *sum = context;

    sum->connections++;
    sum->pending += flow->pending;
}

static bool counts_match_table(struct rig *rig)
{
    struct snapshot_die sum = {0};
    uint64_t cursor = 0;

    while (balancer_walk_flows(&rig->balancer, &(struct balancer_filter){0}, &cursor, tally, &sum))
        continue;
    return TOTAL(rig, connections) == sum.connections && TOTAL(rig, pending) == sum.pending;
}

static void races_on_one_flow_leak_nothing(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", TWO_DIES, ", idle-timeout: 2s"));

    deal(rig, true);
    play(rig, play_wildly);
    assert_true(TOTAL(rig, requests_total) > 100);
    /* A flow may expire between the two looks. */
    assert_true(counts_match_table(rig) || counts_match_table(rig) || counts_match_table(rig));
    WAIT_UNTIL(rig, TOTAL(rig, connections) == 0);
    assert_counts(rig, 0, 0);
    /* A count below 0 would show as 0, so each die must now count from there. */
    for (unsigned i = 0; i < 20; i++) {
        struct peers peers = peers_of(rig, AF_INET, 5000 + i);

        shake_hands(&peers);
        client_sends(&peers, ACK, 100);
    }
    assert_counts(rig, 20, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(counts_equal_the_model),
        TEST(races_on_one_flow_leak_nothing),
    };

    rig_enter();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
