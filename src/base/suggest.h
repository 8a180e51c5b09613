/* "Did you mean": the known word nearest to a mistyped one, in any letter case. */
#pragma once

/* Start with `{.typed = word}`, then offer each known word. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is near enough */
    unsigned distance;
};

struct suggestion_text {
    char text[96];
};

void suggest_offer(struct suggestion *suggestion, const char *known);
/* " (did you mean 'WORD'?)", or "". */
struct suggestion_text suggest_text(const struct suggestion *suggestion);
