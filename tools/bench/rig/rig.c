#include "rig.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/memory.h"
#include "dataplane/internal.h"

/* /run is a private, empty file system. */
#define CONFIG_PATH "/run/rig.yaml"
#define BATCH_PATH "/run/rig.batch"
#define PIN_DIR "/run/pins"

const uint8_t rig_own_macs[2][6] = {{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2}};
const uint8_t rig_router_mac[6] = {2, 0, 0, 0, 0, 3};

static const char devices[] =
    "link set lo up\n"
    "link add front address 02:00:00:00:00:01 type veth peer name client\n"
    "link add back address 02:00:00:00:00:02 type veth peer name dies\n"
    "link set front up\nlink set client up\nlink set back up\nlink set dies up\n"
    "address add 10.1.0.1/24 dev front\naddress add 2001:db8:1::1/64 dev front nodad\n"
    "address add 10.2.0.1/16 dev back\naddress add 2001:db8:2::1/64 dev back nodad\n"
    "route add default via 10.1.0.2\nroute add default via 2001:db8:1::2\n"
    "neighbour add 10.1.0.2 lladdr 02:00:00:00:00:03 dev front\n"
    "neighbour add 2001:db8:1::2 lladdr 02:00:00:00:00:03 dev front\n";

struct mac rig_target_mac(unsigned target)
{
    return (struct mac){{2, 0, 0, 0, 1, target}};
}

struct endpoint rig_target(unsigned target, int family, uint16_t port)
{
    struct endpoint endpoint = frame_endpoint(family == AF_INET ? "10.2.1.0" : "2001:db8:2::1:0");

    endpoint.address.bytes[address_size(&endpoint.address) - 1] = target;
    endpoint.port = port;
    return endpoint;
}

void rig_command(const char *format, ...)
{
    char command[1024] = "PATH=$PATH:/usr/sbin:/sbin; ";
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(command + strlen(command), sizeof(command) - strlen(command), format, arguments);
    va_end(arguments);
    if (system(command) != 0) // NOLINT(cert-env33-c): the commands are this program's own
        errx(EXIT_FAILURE, "failed: %s", command);
}

static FILE *create(const char *path)
{
    FILE *file = fopen(path, "we");

    if (!file)
        err(EXIT_FAILURE, "%s", path);
    return file;
}

void rig_enter(void)
{
    static const int families[] = {AF_INET, AF_INET6};

    if (unshare(CLONE_NEWNET | CLONE_NEWNS) != 0)
        err(EXIT_SKIPPED, "skipped: private namespaces need root");
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("rig", "/run", "tmpfs", 0, NULL) != 0)
        err(EXIT_FAILURE, "cannot make a private /run");
    FILE *batch = create(BATCH_PATH);

    fputs(devices, batch);
    for (unsigned i = 0; i < 2 * RIG_TARGETS; i++) {
        struct endpoint target = rig_target(i / 2, families[i % 2], 0);

        fprintf(batch, "neighbour add %s lladdr 02:00:00:00:01:%02x dev back\n",
                endpoint_text(&target).text, i / 2);
    }
    fclose(batch);
    rig_command("ip -batch " BATCH_PATH " && cd /proc/sys/net && echo 1 >ipv4/ip_forward && "
                "echo 1 >ipv6/conf/all/forwarding");
}

static void write_config(const char *yaml)
{
    FILE *file = create(CONFIG_PATH);

    fprintf(file, "%s\n%s\n", yaml, strstr(yaml, "interfaces:") ? "" : "interfaces: [front, back]");
    fclose(file);
}

static int no_extras(void *context, const struct config *config, struct error *error)
{
    (void)context;
    (void)config;
    (void)error;
    return 0;
}

/* A reload or a resize may have put other programs there. */
static void find_program(struct rig *rig)
{
    uint32_t id = 0;

    if (rig->xdp > 0)
        close(rig->xdp);
    bpf_xdp_query_id(rig->ifindex[FRONT], 0, &id);
    rig->xdp = bpf_prog_get_fd_by_id(id);
    if (rig->xdp < 0)
        err(EXIT_FAILURE, "no XDP program is attached");
}

struct rig *rig_open(const char *yaml)
{
    struct rig *rig = NEW(struct rig);
    struct config *config;
    struct error error;

    write_config(yaml);
    rig->balancer.loop = ev_loop_new(0);
    rig->balancer.config_path = CONFIG_PATH;
    rig->balancer.extras.apply = no_extras;
    if (config_load(CONFIG_PATH, &config, &error) < 0 ||
        balancer_open(&rig->balancer, config, PIN_DIR, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.text);
    rig->ifindex[FRONT] = (int)if_nametoindex("front");
    rig->ifindex[BACK] = (int)if_nametoindex("back");
    find_program(rig);
    return rig;
}

void rig_reload(struct rig *rig, const char *yaml)
{
    struct error error;

    write_config(yaml);
    if (balancer_reload(&rig->balancer, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.text);
    find_program(rig);
}

void rig_close(struct rig *rig)
{
    struct host *host;
    struct error error;

    close(rig->xdp);
    balancer_snapshot_free(&rig->snapshot);
    balancer_close(&rig->balancer);
    ev_loop_destroy(rig->balancer.loop);
    free(rig);
    if (host_open(&host, &error) < 0 || dataplane_unload(PIN_DIR, host, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.text);
    host_close(host);
}

static void stop_loop(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)timer;
    (void)events;
    ev_break(loop, EVBREAK_ALL);
}

void rig_wait(struct rig *rig, unsigned ms)
{
    ev_timer timer;

    ev_now_update(rig->balancer.loop);
    ev_timer_init(&timer, stop_loop, ms / 1e3, 0);
    ev_timer_start(rig->balancer.loop, &timer);
    ev_run(rig->balancer.loop, 0);
    find_program(rig);
}

const struct snapshot *rig_look(struct rig *rig)
{
    struct error error;

    balancer_snapshot_free(&rig->snapshot);
    if (balancer_snapshot(&rig->balancer, NULL, &rig->snapshot, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.text);
    return &rig->snapshot;
}

volatile struct sweep_status *rig_sweeper(const struct rig *rig)
{
    return dataplane_memory(rig->balancer.model.dataplane, SHARED_SWEEP_STATUS);
}

int rig_run(int program, int ifindex, struct frame *frame, unsigned repeat)
{
    struct xdp_md context = {.data_end = frame->size, .ingress_ifindex = ifindex};
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->bytes, .data_size_in = frame->size,
                .data_out = frame->bytes, .data_size_out = sizeof(frame->bytes), .ctx_in = &context,
                .ctx_size_in = sizeof(context), .repeat = (int)repeat);

    if (bpf_prog_test_run_opts(program, &run) != 0)
        err(EXIT_FAILURE, "cannot run the program");
    frame->size = run.data_size_out;
    return (int)run.retval;
}

int rig_send(const struct rig *rig, enum side side, struct frame *frame)
{
    frame_address(frame, rig_own_macs[side], rig_router_mac);
    return rig_run(rig->xdp, rig->ifindex[side], frame, 1);
}

int rig_egress_program(const struct rig *rig)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = rig->ifindex[FRONT], .attach_point = BPF_TC_EGRESS);
    LIBBPF_OPTS(bpf_tc_opts, filter, .priority = 1, .handle = 0xd1eb0 + BPF_TC_EGRESS);

    if (bpf_tc_query(&hook, &filter) != 0)
        err(EXIT_FAILURE, "no tc program is attached");
    return bpf_prog_get_fd_by_id(filter.prog_id);
}
