#include "ctl/profile.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "ctl/topology.h"
#include "probe/load.h"
#include "profile/reading.h"

enum {
    DEFAULT_INTERVALS = 5,
    DEFAULT_FUNCTIONS = 20,
    SHORTEST_INTERVAL_MS = 100, /* the kernel reports CPU time in steps of 10 ms */
};

static const struct column {
    const char *title, *key;
    bool per_byte;
    double scale;
} columns[] = {
    {"CPU%", "cpu_use", false, 100},
    {"BYTES", "bytes", false, 1},
    {"CYCLES", "cycles", false, 1},
    {"IPC", "instructions_per_cycle", false, 1},
    {"MISSES", "cache_misses", false, 1},
    {"REMOTE", "remote_accesses", false, 1},
    {"SWITCHES", "context_switches", false, 1},
    {"NS/B", "cpu_ns", true, 1},
    {"CYCLES/B", "cycles", true, 1},
    {"MISSES/B", "cache_misses", true, 1},
    {"REMOTE/B", "remote_accesses", true, 1},
};

struct profiler {
    const struct invocation *invocation;
    struct topology *topology;
    struct profile_events *events;
    struct load *load;
    struct error no_bytes; /* why the daemon gave none at the last reading */
};

struct moment {
    json_int_t unix_ms;
    struct profile_reading *dies;
};

static struct moment take_readings(struct profiler *profiler)
{
    const struct topology *topology = profiler->topology;
    struct moment moment = {.dies = NEW_ARRAY(struct profile_reading, topology->die_count)};
    struct timespec now;
    json_t *status;

    /* The daemon comes first, as only it can be slow. */
    if (control_ask_json(&profiler->invocation->daemon,
                         (struct control_request){.command = "status"}, &status,
                         &profiler->no_bytes) == 0)
        error_set(&profiler->no_bytes, 0, "no local service has a die on these CPUs");
    clock_gettime(CLOCK_REALTIME, &now);
    moment.unix_ms = (json_int_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    load_read(profiler->load);
    for (size_t i = 0; i < topology->die_count; i++) {
        struct load_time time;
        bool known = load_time(profiler->load, &topology->dies[i].cpus, &time);

        moment.dies[i].busy_ms = known ? (int64_t)time.busy_ms : PROFILE_MISSING;
        moment.dies[i].total_ms = known ? (int64_t)time.total_ms : PROFILE_MISSING;
        for (int event = 0; event < PROFILE_EVENTS; event++)
            moment.dies[i].events[event] = profile_events_read(profiler->events, i, event);
    }
    profile_take_bytes(topology, status, moment.dies);
    json_decref(status);
    return moment;
}

static void print_cell(const json_t *value, double scale)
{
    double number = json_number_value(value) * scale;
    const char *prefix = " kMGTP";

    for (; number >= 999.5 && prefix[1]; prefix++)
        number /= 1000;
    if (!json_is_number(value))
        printf(" %8s", "-");
    else if (*prefix == ' ')
        printf(" %8.3g", number);
    else
        printf(" %7.3g%c", number, *prefix);
}

static void print_row(json_int_t unix_ms, size_t die, const json_t *row)
{
    time_t seconds = unix_ms / 1000;
    struct tm local;
    char clock[16];

    strftime(clock, sizeof(clock), "%T", localtime_r(&seconds, &local));
    printf("%s.%03d %3zu", clock, (int)(unix_ms % 1000), die);
    for (const struct column *column = columns; column < columns + COUNT_OF(columns); column++)
        print_cell(
            json_object_get(column->per_byte ? json_object_get(row, "per_byte") : row, column->key),
            column->scale);
    putchar('\n');
}

static void print_interval(const struct profiler *profiler, const struct moment *before,
                           const struct moment *after)
{
    json_t *dies = json_array();
    json_t *interval = json_pack("{s:I, s:I, s:o}", "start_ms", before->unix_ms, "end_ms",
                                 after->unix_ms, "dies", dies);

    for (size_t i = 0; i < profiler->topology->die_count; i++) {
        json_array_append_new(dies, profile_interval(i, &before->dies[i], &after->dies[i]));
        if (!profiler->invocation->json)
            print_row(after->unix_ms, i, json_array_get(dies, i));
    }
    if (profiler->invocation->json)
        command_print_json(json_incref(interval));
    json_decref(interval);
}

static void print_opening(bool json)
{
    if (json) {
        puts("{\"version\": 1, \"intervals\": [");
        return;
    }
    printf("%-12s DIE", "TIME");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        printf(" %8s", columns[i].title);
    putchar('\n');
}

static void print_closing(const struct profiler *profiler, const struct moment *last)
{
    json_t *missing = json_object(), *reason;
    const char *name;

    for (int event = 0; event < PROFILE_EVENTS; event++) {
        const char *lack = profile_events_lack(profiler->events, event);

        if (lack)
            json_object_set_new(missing, profile_event_name(event), json_string(lack));
    }
    for (size_t i = 0; i < profiler->topology->die_count; i++) {
        if (last->dies[i].bytes_out == PROFILE_MISSING)
            json_object_set_new(missing, "bytes", json_string(profiler->no_bytes.text));
    }
    if (profiler->invocation->json) {
        printf("], \"missing\": ");
        json_dumpf(missing, stdout, 0);
        puts("}");
    } else {
        json_object_foreach(missing, name, reason)
            printf("%s missing: %s\n", name, json_string_value(reason));
    }
    json_decref(missing);
}

/* False if one of `signals` came first. */
static bool wait_until(uint64_t deadline_ms, const sigset_t *signals)
{
    for (;;) {
        uint64_t now = clock_ms(), left = deadline_ms > now ? deadline_ms - now : 0;
        struct timespec wait = {(time_t)(left / 1000), (long)(left % 1000) * 1000000};

        if (sigtimedwait(signals, NULL, &wait) > 0)
            return false;
        if (!left)
            return true;
    }
}

static void watch(struct profiler *profiler, uint32_t interval_ms, unsigned long count)
{
    bool json = profiler->invocation->json;
    sigset_t signals;

    /* An interrupted run still ends its JSON. */
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    struct moment before = take_readings(profiler);
    uint64_t deadline = clock_ms();
    print_opening(json);
    for (unsigned long done = 0; (!count || done < count) && !fflush(stdout); done++) {
        do /* Readings that a stall made late are left out, not caught up. */
            deadline += interval_ms;
        while (deadline < clock_ms());
        if (!wait_until(deadline, &signals))
            break;
        struct moment after = take_readings(profiler);
        if (json && done)
            putchar(',');
        print_interval(profiler, &before, &after);
        free(before.dies);
        before = after;
    }
    print_closing(profiler, &before);
    free(before.dies);
}

static int run(const struct invocation *invocation)
{
    const char *count_text = command_option(invocation, "count");
    unsigned long count = count_text ? strtoul(count_text, NULL, 10) : 0;
    struct profiler profiler = {.invocation = invocation};
    uint32_t interval_ms = 1000;

    if (count_text && (!*count_text || count_text[strspn(count_text, "0123456789")]))
        return command_misuse(invocation, "--count takes a whole number, not '%s'", count_text);
    if (command_option(invocation, "compare"))
        return profile_compare(invocation, count_text ? count : DEFAULT_FUNCTIONS);
    if (invocation->operand_count)
        return command_misuse(invocation, "recordings go with --compare");
    if (!command_duration(invocation, "interval", &interval_ms))
        return EXIT_USAGE;
    if (interval_ms < SHORTEST_INTERVAL_MS)
        return command_misuse(invocation, "--interval must be %dms or more", SHORTEST_INTERVAL_MS);

    int status = topology_for_command(invocation, NULL, &profiler.topology);
    if (status)
        return status;
    profiler.events = profile_events_open(profiler.topology);
    profiler.load = load_new("");
    watch(&profiler, interval_ms, count_text ? count : DEFAULT_INTERVALS);
    load_free(profiler.load);
    profile_events_close(profiler.events);
    topology_free(profiler.topology);
    return EXIT_DONE;
}

const struct command command_profile = {
    .name = "profile",
    .usage = "[--interval T] [--count N] [--compare ONE BYTES MANY BYTES]",
    .summary = "show each die's counters over time, or what does not scale",
    .details = "Each row holds a die's counts in one interval, and those per byte (/B) that its\n"
               "local services received and sent. A - is a counter that is missing.\n"
               "--compare takes two perf recordings, made on one die and on many, each with the\n"
               "bytes served meanwhile. It ranks functions by the share of all cost that would\n"
               "be saved if they cost as little per byte on many dies as on one.\n",
    .examples = "dielbctl profile --interval 10s --count 0 --json > run.json\n"
                "dielbctl profile --compare one.data 2.1e9 four.data 6.4e9\n",
    .options = {{"interval", "T", "time between readings (1s)"},
                {"count", "N", "intervals (5) or functions (20) to show; 0 for no limit"},
                {"compare", NULL, "rank functions by potential gain"},
                TOPOLOGY_OPTIONS},
    .max_operands = 4,
    .json = true,
    .run = run,
};
