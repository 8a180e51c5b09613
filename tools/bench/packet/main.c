#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "measure.h"

enum {
    MANY = SCENARIO_MAX_FLOWS,
    SOME = 65536,
    FEW = 64 /* enough that two CPUs have flows on every die */
};

static const char usage[] =
    "usage: bench-packet [--katran OBJECT] [--only REGEX] [--rounds N] [--quick]\n"
    "Times the XDP program on each path, in nanoseconds a packet, in private namespaces.\n"
    "OBJECT is a compiled Katran balancer, which is then timed in the same rounds.\n";

#define EACH_FRONT_MODE(traffic, flows, v6)                            \
    {traffic, MODE_NAT, flows, v6}, {traffic, MODE_DIRECT, flows, v6}, \
    {                                                                  \
        traffic, MODE_TUNNEL, flows, v6                                \
    }

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct scenario scenarios[] = {
    EACH_FRONT_MODE(TRAFFIC_BULK, 1, false),
    EACH_FRONT_MODE(TRAFFIC_BULK, SOME, false),
    EACH_FRONT_MODE(TRAFFIC_BULK, MANY, false),
    EACH_FRONT_MODE(TRAFFIC_BULK, 1, true),
    EACH_FRONT_MODE(TRAFFIC_BULK, MANY, true),
    EACH_FRONT_MODE(TRAFFIC_REQUESTS, 1, false),
    EACH_FRONT_MODE(TRAFFIC_REQUESTS, SOME, false),
    EACH_FRONT_MODE(TRAFFIC_REQUESTS, MANY, false),
    EACH_FRONT_MODE(TRAFFIC_REQUESTS, MANY, true),
    {TRAFFIC_TWO_WAY, MODE_NAT, 1},
    {TRAFFIC_TWO_WAY, MODE_NAT, MANY},
    {TRAFFIC_DOWNLOAD, MODE_NAT, MANY, .dies = 1},
    {TRAFFIC_DOWNLOAD, MODE_NAT, MANY, .v6 = true, .dies = 1},
    {TRAFFIC_SYN, MODE_NAT, 1},
    EACH_FRONT_MODE(TRAFFIC_SYN, MANY, false),
    EACH_FRONT_MODE(TRAFFIC_SYN, MANY, true),
    EACH_FRONT_MODE(TRAFFIC_FLOOD, MANY, false),
    EACH_FRONT_MODE(TRAFFIC_FOREIGN, 1, false),
    {TRAFFIC_FOREIGN, MODE_NAT, 1, .v6 = true},
    {TRAFFIC_REQUESTS, MODE_NAT, 1, .udp = true},
    {TRAFFIC_BULK, MODE_DIRECT, 1, .udp = true},
    {TRAFFIC_REQUESTS, MODE_NAT, MANY, .udp = true},
    {TRAFFIC_BULK, MODE_DIRECT, MANY, .udp = true},
    {TRAFFIC_BULK, MODE_TUNNEL, MANY, .udp = true},
    {TRAFFIC_SYN, MODE_NAT, MANY, .udp = true},
    {TRAFFIC_SYN, MODE_DIRECT, MANY, .udp = true},
    {TRAFFIC_SYN, MODE_TUNNEL, MANY, .udp = true},
    {TRAFFIC_SYN, MODE_NAT, MANY, .policy = POLICY_CONNECTIONS},
    {TRAFFIC_SYN, MODE_NAT, MANY, .policy = POLICY_ROUND_ROBIN},
    {TRAFFIC_SYN, MODE_NAT, MANY, .policy = POLICY_HASH},
    {TRAFFIC_SYN, MODE_NAT, MANY, .policy = POLICY_SOURCE},
    {TRAFFIC_SYN, MODE_NAT, MANY, .dies = 2},
    {TRAFFIC_SYN, MODE_NAT, MANY, .dies = 256},
    {TRAFFIC_BULK, MODE_NAT, MANY / 5},
    {TRAFFIC_BULK, MODE_NAT, MANY, .dies = 256},
    {TRAFFIC_BULK, MODE_NAT, MANY, .services = 500, .dies = 16},
    {TRAFFIC_BULK, MODE_NAT, MANY, .services = 1000, .dies = 16},
    {TRAFFIC_SYN, MODE_NAT, MANY, .services = 500, .dies = 16},
    {TRAFFIC_BULK, MODE_LOCAL, 1},
    {TRAFFIC_REQUESTS, MODE_LOCAL, SOME},
    {TRAFFIC_BULK, MODE_NAT, FEW},
    {TRAFFIC_BULK, MODE_NAT, FEW, .two_cpus = true},
    {TRAFFIC_BULK, MODE_NAT, MANY / 2},
    {TRAFFIC_BULK, MODE_NAT, MANY / 2, .two_cpus = true},
    {TRAFFIC_REQUESTS, MODE_NAT, FEW},
    {TRAFFIC_REQUESTS, MODE_NAT, FEW, .two_cpus = true},
    {TRAFFIC_REQUESTS, MODE_NAT, MANY / 2},
    {TRAFFIC_REQUESTS, MODE_NAT, MANY / 2, .two_cpus = true},
};

static const struct scenario served = {TRAFFIC_BULK, MODE_LOCAL, 1};
static const struct scenario forwarded = {TRAFFIC_BULK, MODE_NAT, 1, .dies = 1};

typedef struct cost measure_fn(const struct scenario *, const struct measure_options *);

/* The child's namespaces, programs and maps end with it. Its log is shown only if it fails. */
static bool measure_apart(measure_fn *measure, const struct scenario *scenario,
                          const struct measure_options *options, struct cost *cost)
{
    struct cost *shared =
        mmap(NULL, sizeof(*cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    FILE *log = tmpfile();
    int status = 0;

    fflush(stdout);
    pid_t child = shared == MAP_FAILED || !log ? -1 : fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start a measurement");
    if (child == 0) {
        dup2(fileno(log), STDERR_FILENO);
        *shared = measure(scenario, options);
        _exit(0);
    }
    waitpid(child, &status, 0);
    *cost = *shared;
    munmap(shared, sizeof(*cost));
    rewind(log);
    for (int c; status && (c = getc(log)) != EOF;)
        putc(c, stderr);
    fclose(log);
    return status == 0;
}

static bool report(const char *name, measure_fn *measure, const struct scenario *scenario,
                   const struct measure_options *options)
{
    struct cost cost;

    if (!measure_apart(measure, scenario, options, &cost)) {
        warnx("failed: %s", name);
        return false;
    }
    printf("%-58s %7.1f", name, cost.own);
    if (cost.peer > 0)
        printf(" %7.1f %6.1f", cost.peer, cost.peer / cost.own);
    putchar('\n');
    return true;
}

static void parse_arguments(int argc, char **argv, struct measure_options *options, regex_t *only)
{
    static const struct option known[] = {
        {"katran", required_argument, NULL, 'k'}, {"only", required_argument, NULL, 'o'},
        {"rounds", required_argument, NULL, 'r'}, {"quick", no_argument, NULL, 'q'},
        {"help", no_argument, NULL, 'h'},         {0}};
    const char *pattern = "";

    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 'k') {
            options->katran = optarg;
        } else if (option == 'o') {
            pattern = optarg;
        } else if (option == 'r') {
            options->rounds = strtoul(optarg, NULL, 10);
        } else if (option == 'q') {
            pattern = "v4 [a-z ]*, 1 flow$|forwarding";
            options->rounds = 1;
        } else {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? 0 : 2);
        }
    }
    if (options->rounds < 1 || options->rounds > MOST_ROUNDS)
        errx(2, "--rounds takes 1 to %d", MOST_ROUNDS);
    if (regcomp(only, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        errx(2, "'%s' is not a regular expression", pattern);
}

int main(int argc, char **argv)
{
    static const char egress[] = "local v4 reply at tc, 1 flow";
    static const char forwarding[] = "forwarding over veths, beside nftables DNAT";
    struct measure_options options = {.rounds = 21};
    bool good = true;
    regex_t only;

    parse_arguments(argc, argv, &options, &only);
    printf("%-58s %7s %7s %6s\n", "ns a packet", "dielb", "peer", "ratio");
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        struct scenario_name name = scenario_name(&scenarios[i]);

        if (regexec(&only, name.text, 0, NULL, 0) == 0)
            good &= report(name.text, measure_cost, &scenarios[i], &options);
    }
    if (regexec(&only, egress, 0, NULL, 0) == 0)
        good &= report(egress, measure_egress, &served, &options);
    if (regexec(&only, forwarding, 0, NULL, 0) == 0)
        good &= report(forwarding, measure_forwarding, &forwarded, &options);
    regfree(&only);
    return good ? 0 : 1;
}
