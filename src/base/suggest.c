#include "base/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
    LONGEST_WORD = 64,
    SHORTEST_PREFIX = 3,
    MOST_EDITS = 3
};

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours count one each. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned rows[3][LONGEST_WORD + 1] = {0};

    for (size_t i = 0; i <= a_length; i++) {
        unsigned *row = rows[i % 3];
        const unsigned *above = rows[(i + 2) % 3];
        const unsigned *two_above = rows[(i + 1) % 3];

        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                row[j] = (unsigned)(i + j);
                continue;
            }
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggest_offer(struct suggestion *suggestion, const char *known)
{
    const char *typed = suggestion->typed;
    size_t typed_length = strnlen(typed, LONGEST_WORD + 1);
    size_t known_length = strnlen(known, LONGEST_WORD + 1);
    size_t longer = MAX(typed_length, known_length);

    if (longer > LONGEST_WORD)
        return;

    unsigned distance = edit_distance(typed, typed_length, known, known_length);
    bool near = distance <= MIN(longer / 3, MOST_EDITS);
    bool shortened = typed_length >= SHORTEST_PREFIX && !strncasecmp(typed, known, typed_length);

    if ((near || shortened) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}

struct suggestion_text suggest_text(const struct suggestion *suggestion)
{
    struct suggestion_text out = {""};

    if (suggestion->best)
        snprintf(out.text, sizeof(out.text), " (did you mean '%s'?)", suggestion->best);
    return out;
}
