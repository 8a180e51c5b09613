/* bench-die: a model of a die, so that a small machine can stand in for a large one. */
#include "base/files.h"
#include "base/memory.h"
#include "bench.h"
#include "server.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_LIMIT 64

static const char usage[] =
    "usage: bench-die --listen ADDRESS:PORT... [OPTION]...\n"
    "Answers GET with \"NAME CLIENT\" after queueing and waiting; /now at once; /hold never.\n"
    "  --name NAME      also sent as X-Die (die)\n"
    "  --workers N      requests served at a time (4)\n"
    "  --work SECONDS   mean of the log-normal work of a request at speed 1 (0.008)\n"
    "  --sigma X        its spread; 0 makes it constant (1)\n"
    "  --speed X        divides the work (1)\n"
    "  --burn           spend the work as CPU time, one request at a time\n"
    "  --fault KIND     none, or meet every request at once with reset or 503 (none)\n"
    "  --size BYTES     pad the body to this size (0)\n"
    "  --seed N         for requests without an X-Seed header (1)\n"
    "  --reuseport      share the port\n"
    "  --control FILE   on SIGHUP, take \"SPEED FAULT\" from the file and remove it\n";

static const struct option options[] = {
    {"listen", required_argument, NULL, 'l'},  {"name", required_argument, NULL, 'n'},
    {"workers", required_argument, NULL, 'W'}, {"work", required_argument, NULL, 'w'},
    {"sigma", required_argument, NULL, 'g'},   {"speed", required_argument, NULL, 's'},
    {"burn", no_argument, NULL, 'b'},          {"fault", required_argument, NULL, 'f'},
    {"size", required_argument, NULL, 'z'},    {"seed", required_argument, NULL, 'S'},
    {"reuseport", no_argument, NULL, 'r'},     {"control", required_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},          {0},
};

struct die {
    struct server server;
    struct bench_endpoints listen;
    const char *control_path;
};

static enum server_fault parse_fault(const char *text)
{
    static const char *const names[] = {
        [SERVER_WELL] = "none", [SERVER_RESETS] = "reset", [SERVER_ANSWERS_503] = "503"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(text, names[i]) == 0)
            return (enum server_fault)i;
    errx(BENCH_USAGE_STATUS, "--fault: \"%s\" is not none, reset or 503", text);
}

static void take_option(struct die *die, int letter, const char *value)
{
    struct server *server = &die->server;

    switch (letter) {
    case 'l':
        bench_add_endpoint(&die->listen, "listen", value, true);
        break;
    case 'n':
        if (strlen(value) > NAME_LIMIT || strpbrk(value, "\r\n"))
            errx(BENCH_USAGE_STATUS, "--name: takes one line of at most %d bytes", NAME_LIMIT);
        server->name = value;
        break;
    case 'W':
        server->worker_count = (unsigned)bench_number("workers", value, 1, 4096);
        break;
    case 'w':
        server->work_s = bench_number("work", value, 0, 3600);
        break;
    case 'g':
        server->sigma = bench_number("sigma", value, 0, 4);
        break;
    case 's':
        server->speed = bench_number("speed", value, 0.001, 1000);
        break;
    case 'b':
        server->burn = true;
        break;
    case 'f':
        server->fault = parse_fault(value);
        break;
    case 'z':
        server->body_size = (size_t)bench_number("size", value, 0, 1e9);
        break;
    case 'S':
        server->random = (uint64_t)bench_number("seed", value, 0, 1e15);
        break;
    case 'r':
        server->reuseport = true;
        break;
    case 'c':
        die->control_path = value;
        break;
    default:
        fputs(usage, letter == 'h' ? stdout : stderr);
        exit(letter == 'h' ? EXIT_SUCCESS : BENCH_USAGE_STATUS);
    }
}

static void on_hangup(struct ev_loop *loop, ev_signal *signal, int events)
{
    struct die *die = signal->data;
    FILE *file = fopen(die->control_path, "r");
    char speed[32];
    char fault[32];

    (void)loop, (void)events;
    if (!file || fscanf(file, "%31s %31s", speed, fault) != 2)
        errx(EXIT_FAILURE, "cannot read \"SPEED FAULT\" from %s", die->control_path);
    fclose(file);
    take_option(die, 's', speed);
    take_option(die, 'f', fault);
    unlink(die->control_path);
}

int main(int argc, char **argv)
{
    struct die die = {
        .server = {.name = "die", .work_s = 0.008, .sigma = 1, .speed = 1, .random = 1},
    };
    struct server *server = &die.server;
    ev_signal hangup = {.data = &die};

    server->worker_count = 4;
    for (int letter; (letter = getopt_long(argc, argv, "", options, NULL)) != -1;)
        take_option(&die, letter, optarg);
    if (optind < argc || !die.listen.count)
        take_option(&die, '?', "");
    server->worker_free_at = NEW_ARRAY(double, server->worker_count);
    server->padding = memset(NEW_ARRAY(char, server->body_size), '.', server->body_size);
    files_raise_limit();
    for (size_t i = 0; i < die.listen.count; i++) {
        int code = server_listen(server, &die.listen.items[i]);

        if (code)
            errx(EXIT_FAILURE, "cannot listen on %s: %s", endpoint_text(&die.listen.items[i]).text,
                 strerror(-code));
    }
    ev_signal_init(&hangup, on_hangup, SIGHUP);
    if (die.control_path)
        ev_signal_start(EV_DEFAULT, &hangup);
    fputs("listening\n", stderr);
    ev_run(EV_DEFAULT, 0); /* until a signal ends the process */
    abort();
}
