#include "plan.h"

#include "base/memory.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct number_option {
    const char *name;
    size_t offset;
    double initial, least, most;
    const char *help;
} numbers[] = {
#define AT(field) offsetof(struct plan, field)
    {"rate", AT(rate), 0, 0, 1e6, "partly open load: visits a second, arriving at random"},
    {"clients", AT(clients), 0, 0, 1e6, "closed load: clients that make visit after visit"},
    {"pages", AT(pages), 1, 0, 1e9, "pages in a visit; 0 keeps its connection to the end"},
    {"think", AT(think), 0, 0, 3600, "mean seconds from a page to the next, exponential"},
    {"linger", AT(linger), 0, 0, 3600, "seconds that a finished visit stays connected"},
    {"assets", AT(assets), 0, 0, 1000, "further requests in a page, for /files/N in turn"},
    {"asset-choices", AT(asset_choices), 100, 1, 1e9, "assets there are, of Zipf popularity"},
    {"warmup", AT(warmup), 0, 0, 3600, "seconds of load before counting starts"},
    {"duration", AT(duration), 10, 0.001, 86400, "seconds in which counted pages start"},
    {"timeout", AT(timeout), 10, 0.001, 3600, "seconds after which a page has failed"},
    {"seed", AT(seed), 1, 0, 1e15, "fixes arrivals, think times, assets and a model die's work"},
#undef AT
};

static const struct option others[] = {
    {"to", required_argument, NULL, 't'},   {"source", required_argument, NULL, 's'},
    {"path", required_argument, NULL, 'p'}, {"header", required_argument, NULL, 'H'},
    {"help", no_argument, NULL, 'h'},       {0},
};

static _Noreturn void usage(FILE *stream, int status)
{
    fputs("usage: bench-load --to ADDRESS:PORT... --rate N|--clients N [OPTION]...\n"
          "Makes HTTP/1.1 visits, a connection each, and prints a JSON report. A page's time runs\n"
          "from when it should have started. SIGTERM ends the load early, with the report.\n"
          "  --to ADDRESS:PORT  given several, each client keeps to one\n"
          "  --source ADDRESS   given several, each client keeps to one\n"
          "  --path PATH        a page's first request (/)\n"
          "  --header LINE      one more header for every request\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        fprintf(stream, "  --%-16s %s (%g)\n", numbers[i].name, numbers[i].help,
                numbers[i].initial);
    exit(status);
}

static double *number_in(struct plan *plan, const struct number_option *number)
{
    return (double *)((char *)plan + number->offset);
}

static const char *one_line(const char *option, const char *text)
{
    if (!text[0] || strlen(text) > PLAN_TEXT_LIMIT || strpbrk(text, "\r\n"))
        errx(BENCH_USAGE_STATUS, "--%s: takes one line of 1 to %d bytes", option, PLAN_TEXT_LIMIT);
    return text;
}

struct plan plan_parse(int argc, char **argv)
{
    struct plan plan = {.path = "/", .header = "Accept: */*"};
    struct option options[COUNT_OF(numbers) + COUNT_OF(others)];
    int index = 0;

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        options[i] = (struct option){numbers[i].name, required_argument, NULL, 'n'};
        *number_in(&plan, &numbers[i]) = numbers[i].initial;
    }
    memcpy(&options[COUNT_OF(numbers)], others, sizeof(others));
    for (int letter; (letter = getopt_long(argc, argv, "", options, &index)) != -1;) {
        if (letter == 'n')
            *number_in(&plan, &numbers[index]) = bench_number(
                numbers[index].name, optarg, numbers[index].least, numbers[index].most);
        else if (letter == 't')
            bench_add_endpoint(&plan.targets, "to", optarg, true);
        else if (letter == 's')
            bench_add_endpoint(&plan.sources, "source", optarg, false);
        else if (letter == 'p')
            plan.path = one_line("path", optarg);
        else if (letter == 'H')
            plan.header = one_line("header", optarg);
        else if (letter == 'h')
            usage(stdout, EXIT_SUCCESS);
        else
            usage(stderr, BENCH_USAGE_STATUS);
    }
    if (optind < argc || !plan.targets.count || (plan.rate > 0) == (plan.clients >= 1))
        usage(stderr, BENCH_USAGE_STATUS);
    return plan;
}
