#include <errno.h>
#include <net/if.h>

#include "base/clock.h"
#include "host/neighbour.h"
#include "host_lab.h"

static const char *const peers[] = {"192.0.2.2", "2001:db8::2"};

static int near(void)
{
    return (int)if_nametoindex("near");
}

static struct host_neighbour entry(struct host *host, const struct address *address)
{
    struct host_neighbour neighbour;

    assert_int_equal(host_neighbour_get(host, near(), address, &neighbour), 0);
    return neighbour;
}

static void send_datagram(const struct address *address)
{
    struct sockaddr_storage to;
    socklen_t size = endpoint_to_sockaddr(&(struct endpoint){*address, 9}, &to);
    int sender = socket(address->family, SOCK_DGRAM, 0);

    assert_int_equal(sendto(sender, "x", 1, 0, (struct sockaddr *)&to, size), 1);
    close(sender);
}

/* Left alone, the kernel would believe a MAC for the hour that these tests set. */
static void wait_for_mac(struct host *host, uint8_t last_byte, bool traffic)
{
    uint64_t start = clock_ms();

    for (int i = 0; i < 2; i++) {
        struct address address = lab_address(peers[i]);

        while (entry(host, &address).state != NUD_REACHABLE ||
               entry(host, &address).mac[5] != last_byte) {
            assert_true(clock_ms() - start < 30000);
            if (traffic)
                send_datagram(&address);
            usleep(20000);
        }
    }
    print_message("learned in %u ms\n", (unsigned)(clock_ms() - start));
}

static void a_silently_changed_mac_is_relearned(void **state)
{
    struct host *host = lab_enter(state);

    lab_run("ip -n far link set far address 02:00:00:00:00:01 && sysctl -qw"
            " net.ipv4.neigh.near.base_reachable_time_ms=3600000"
            " net.ipv6.neigh.near.base_reachable_time_ms=3600000");
    for (int i = 0; i < 2; i++) {
        struct address address = lab_address(peers[i]);
        struct host_neighbour none;

        assert_int_equal(host_neighbour_reprobe(host, near(), &address), 0);
        assert_int_equal(host_neighbour_get(host, near(), &address, &none), -ENOENT);
    }
    lab_run("set -e; for peer in 192.0.2.2 2001:db8::2; do ip neigh add dev near $peer nud none "
            "use; done");
    wait_for_mac(host, 1, false);

    lab_run("ip -n far link set far address 02:00:00:00:00:02");
    for (int i = 0; i < 2; i++) {
        struct address address = lab_address(peers[i]);

        assert_int_equal(host_neighbour_reprobe(host, near(), &address), 0);
        assert_int_equal(entry(host, &address).state, NUD_PROBE);
        assert_int_equal(entry(host, &address).mac[5], 1);
    }
    wait_for_mac(host, 2, true);
}

static void other_programs_entries_are_left_alone(void **state)
{
    struct host *host = lab_enter(state);

    lab_run("set -e; add='ip neigh add dev near lladdr 02:00:00:00:00:09';"
            "$add 192.0.2.10 nud permanent; $add 192.0.2.11 nud noarp;"
            "$add 192.0.2.12 nud stale extern_learn; $add 2001:db8::9 nud stale router;"
            "ip neigh add dev near 192.0.2.13 nud none managed");
    for (struct address address = lab_address("192.0.2.10"); address.bytes[3] <= 13;
         address.bytes[3]++) {
        uint16_t before = entry(host, &address).state;

        assert_int_equal(host_neighbour_reprobe(host, near(), &address), 0);
        assert_true(entry(host, &address).foreign);
        assert_true(address.bytes[3] == 13 || entry(host, &address).state == before);
    }
    struct address router = lab_address("2001:db8::9");
    assert_int_equal(host_neighbour_reprobe(host, near(), &router), 0);
    lab_run("ip neigh show 2001:db8::9 | grep -q 'router PROBE'");
}

static void fixed_entries_come_and_go(void **state)
{
    struct host *host = lab_enter(state);

    for (int i = 0; i < 2; i++) {
        struct address address = lab_address(peers[i]);
        struct host_neighbour gone;

        assert_int_equal(host_neighbour_add(host, near(), &address), 0);
        assert_int_equal(entry(host, &address).state, NUD_NOARP);
        assert_int_equal(host_neighbour_add(host, near(), &address), 0);
        assert_memory_equal(entry(host, &address).mac, "\002dielb", 6);
        assert_int_equal(host_neighbour_delete(host, near(), &address), 0);
        assert_int_equal(host_neighbour_delete(host, near(), &address), 0);
        assert_int_equal(host_neighbour_get(host, near(), &address, &gone), -ENOENT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(a_silently_changed_mac_is_relearned),
        lab_test(other_programs_entries_are_left_alone),
        lab_test(fixed_entries_come_and_go),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
