/* Flows begin in the porch while they are few, and are moved home once they are many. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "dataplane/readings.h"
#include "support.h"

enum {
    FEW = 500,
    MANY = 10000,
    MOST_PASSES = 20000,
};

struct client {
    struct peers peers;
    unsigned die;
};

static void connect_clients(struct rig *rig, struct client *clients, uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        clients[i].peers = peers_of(rig, families[i % 2], i);
        clients[i].die = connect_and_ask(&clients[i].peers);
    }
}

/* With a forged SYN, which must find the flow wherever it is. */
static void ask_again(struct client *client)
{
    struct peers forger = client->peers;

    assert_int_equal(client_sends(&client->peers, ACK | PSH, 100), client->die);
    assert_int_equal(client_sends(&forger, SYN, 0), client->die);
    server_sends(&client->peers, ACK | PSH, 1000);
}

static void flows_keep_their_die_and_counts_as_the_porch_closes_and_opens(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", TWO_DIES, ""));
    struct client *clients = NEW_ARRAY(struct client, MANY);

    connect_clients(rig, clients, 0, FEW);
    rig_wait(rig, 500);
    assert_int_equal(rig_sweeper(rig)->porch_use, PORCH_OPEN);
    for (uint32_t i = FEW; i < MANY; i++) {
        connect_clients(rig, clients, i, i + 1);
        ask_again(&clients[i % FEW]);
    }
    for (uint32_t i = 0; i < MOST_PASSES * FEW && rig_sweeper(rig)->porch_use != PORCH_EMPTY; i++)
        ask_again(&clients[i % FEW]);
    assert_int_equal(rig_sweeper(rig)->porch_use, PORCH_EMPTY);
    for (uint32_t i = 0; i < MANY; i++)
        ask_again(&clients[i]);
    assert_counts(rig, MANY, 0);
    assert_int_equal(TOTAL(rig, connections_total), MANY);

    for (uint32_t i = FEW; i < MANY; i++)
        client_sends(&clients[i].peers, RST, 0);
    WAIT_UNTIL(rig, rig_sweeper(rig)->porch_use == PORCH_OPEN);
    for (uint32_t i = 0; i < FEW; i++)
        ask_again(&clients[i]);
    assert_counts(rig, FEW, 0);
    free(clients);
}

static void note_early_client(void *seen, const struct reading_flow *flow)
{
    ((uint8_t *)seen)[flow->client.port - 10000] |= flow->client.address.bytes[3] == 0;
}

/* An id is reused once a walk has seen no flow with it. */
static void a_walk_misses_no_flow_that_moves_meanwhile(void **state)
{
    struct rig *rig = start(state, CONFIG("nat", TWO_DIES, ""));
    const struct dataplane *dataplane = rig->balancer.model.dataplane;
    struct client *clients = NEW_ARRAY(struct client, MANY);
    uint8_t seen[1000] = {0};
    uint64_t cursor = 0;

    connect_clients(rig, clients, 0, COUNT_OF(seen));
    assert_true(readings_walk_flows(dataplane, &cursor, 6000, note_early_client, seen));
    connect_clients(rig, clients, COUNT_OF(seen), MANY);
    WAIT_UNTIL(rig, rig_sweeper(rig)->porch_use == PORCH_EMPTY);
    assert_false(readings_walk_flows(dataplane, &cursor, UINT32_MAX, note_early_client, seen));
    assert_null(memchr(seen, 0, sizeof(seen)));
    free(clients);
}

/* Sends the same data far more often than it takes to move a flow. */
static void *repeat_data(void *context)
{
    const struct peers *peers = context;
    struct frame frame = frame_of(request_of(peers, ACK | PSH, 100));

    frame_address(&frame, rig_own_macs[FRONT], rig_router_mac);
    rig_run(peers->rig->xdp, peers->rig->ifindex[FRONT], &frame, 8000000);
    return NULL;
}

static void packets_on_other_cpus_find_a_flow_while_it_moves(void **state)
{
    enum {
        MOVES = 8
    };
    /* The frame is not restored between repeats, so it must leave with a MAC of the box's own. */
    rig_command("ip link add spare address 02:00:00:00:01:00 type veth");
    struct rig *rig =
        start(state, "max-flows: 160\nservices:\n  web: " SERVICE("direct", ONE_DIE, ""));

    for (uint32_t i = 0; i < MOVES; i++) {
        struct peers peers = peers_of(rig, families[i % 2], i);
        pthread_t senders[2];

        rig_sweeper(rig)->porch_use = PORCH_OPEN;
        connect_and_ask(&peers);
        uint64_t sent = TOTAL(rig, packets_in_total);

        for (size_t j = 0; j < COUNT_OF(senders); j++)
            assert_int_equal(pthread_create(&senders[j], NULL, repeat_data, &peers), 0);
        for (int tries = 0; tries < 600 && TOTAL(rig, packets_in_total) == sent; tries++)
            usleep(50000);
        rig_sweeper(rig)->porch_left = 1;
        rig_sweeper(rig)->porch_use = PORCH_CLOSING;
        for (size_t j = 0; j < COUNT_OF(senders); j++)
            pthread_join(senders[j], NULL);
    }
    assert_int_equal(rig_look(rig)->services[0].fallbacks[FALLBACK_UNKNOWN_FLOW], 0);
    assert_int_equal(TOTAL(rig, connections_total), MOVES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(flows_keep_their_die_and_counts_as_the_porch_closes_and_opens),
        TEST(packets_on_other_cpus_find_a_flow_while_it_moves),
        TEST(a_walk_misses_no_flow_that_moves_meanwhile),
    };

    rig_enter();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
