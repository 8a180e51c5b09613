/* Each limit is reached, passed by a little, and passed ten times over. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "config/config.h"
#include "config/tree.h"

struct shape {
    unsigned interfaces, services, listens, dies, targets, prefixes; /* 0 stands for 1 */
    bool distinct_targets;
};

static void write_addresses(FILE *file, unsigned net, unsigned first, unsigned count,
                            const char *port)
{
    for (unsigned i = first; i == first || i < first + count; i++)
        fprintf(file, "%c%u.%u.%u.%u%s", i == first ? '[' : ',', net, i >> 16, i >> 8 & 255,
                i & 255, port);
    fputs("]\n", file);
}

static void write_shape(FILE *file, const struct shape *shape)
{
    unsigned target = 0;

    fputs("interfaces:\n", file);
    for (unsigned i = 0; !i || i < shape->interfaces; i++)
        fprintf(file, "- eth%u\n", i);
    fputs("services:\n", file);
    for (unsigned s = 0; !s || s < shape->services; s++) {
        fprintf(file, " s%u:\n  mode: nat\n  listen: ", s);
        write_addresses(file, 11, s * (shape->listens + 1), shape->listens, ":80");
        fputs("  deny: ", file);
        write_addresses(file, 12, 0, shape->prefixes, "");
        fputs("  dies:\n", file);
        for (unsigned d = 0; !d || d < shape->dies; d++) {
            fprintf(file, "   %u:\n    targets: ", d);
            write_addresses(file, 10, target, shape->targets, "");
            target += shape->distinct_targets ? shape->targets : 0;
        }
    }
}

/* A `refusal` of NULL expects success. */
static void expect(const char *text, size_t size, const char *refusal)
{
    struct config *config;
    struct error error = {"accepted"};

    config_parse("f", text, size, &config, &error);
    if (!strstr(error.text, refusal ? refusal : "accepted") || !config != !!refusal)
        fail_msg("gave: %s\nnot: %s", error.text, refusal ? refusal : "accepted");
    config_free(config);
}

static void expect_shape(const struct shape *shape, const char *refusal)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);

    write_shape(file, shape);
    fclose(file);
    expect(text, size, refusal);
    free(text);
}

static void probe(struct shape *shape, unsigned *count, const char *refusal)
{
    unsigned limit = *count;

    expect_shape(shape, NULL);
    *count = limit + 1;
    expect_shape(shape, refusal);
    *count = limit * 10;
    expect_shape(shape, "too ");
}

#define PROBE(refusal, member, ...)                 \
    do {                                            \
        struct shape shape = {.member __VA_ARGS__}; \
        probe(&shape, &shape.member, refusal);      \
    } while (0)

static void counts_are_limited(void **state)
{
    (void)state;
    PROBE("too many entries in interfaces", interfaces, = MAX_INTERFACES);
    PROBE("too many services", services, = MAX_SERVICES);
    PROBE("too many entries in listen", listens, = MAX_LISTENS_PER_SERVICE);
    PROBE("too many listen addresses", services, = MAX_LISTENS / 64, .listens = 64);
    PROBE("too many dies;", dies, = MAX_DIES_PER_SERVICE);
    PROBE("too many entries in targets", targets, = MAX_TARGETS_PER_DIE);
}

static void totals_are_limited(void **state)
{
    (void)state;
    PROBE("too many dies in the file", services, = MAX_DIES / 256, .dies = 256);
    PROBE("too many distinct targets", services, = MAX_TARGETS / 100, .targets = 100,
          .distinct_targets = true);
    PROBE("too many pairs", services, = MAX_PAIRS / 4096, .listens = 64, .targets = 64);
    PROBE("too many prefixes", services, = MAX_PREFIXES / 1024, .prefixes = 1024);
}

static void nesting_and_text_are_limited(void **state)
{
    static char text[10 * TREE_MAX_TEXT_BYTES];

    (void)state;
    expect(memset(text, '[', sizeof(text)), sizeof(text), "nested too deeply");
    expect(memset(text, 'a', sizeof(text)), sizeof(text), "at most 4096");
}

static void aliases_cannot_explode(void **state)
{
    char text[2048] = "a0: &a0 {x: y}\n";
    size_t size = strlen(text);

    (void)state;
    for (int i = 1; i < 40; i++)
        size += snprintf(text + size, sizeof(text) - size, "a%d: &a%d {<<: [*a%d, *a%d]}\n", i, i,
                         i - 1, i - 1);
    expect(text, size, "with aliases expanded");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_limited),
        cmocka_unit_test(totals_are_limited),
        cmocka_unit_test(nesting_and_text_are_limited),
        cmocka_unit_test(aliases_cannot_explode),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
