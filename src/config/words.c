#include "config/words.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "config/config.h"

#define DIGITS "0123456789"

const char *const words_modes[] = {DIELB_MODES(DIELB_AS_NAME) NULL};
const char *const words_policies[] = {DIELB_POLICIES(DIELB_AS_NAME) NULL};
const char *const words_die_units[] = {"cache", "node", "package", NULL};

static const struct {
    const char *name;
    uint32_t ms;
} units[] = {{"d", 86400000}, {"h", 3600000}, {"min", 60000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};

int words_find(const char *const *words, const char *what, const char *text, struct error *error)
{
    struct suggestion suggestion = {.typed = text};
    struct message_text accepted = {""};

    for (int i = 0; words[i]; i++)
        if (!strcasecmp(words[i], text))
            return i;
    for (; *words; words++) {
        suggest_offer(&suggestion, *words);
        message_list(&accepted, *words);
    }
    return error_set(error, -EINVAL, "bad %s %s%s; accepted: %s", what, message_quote(text).text,
                     suggest_text(&suggestion).text, accepted.text);
}

bool words_number(const char *text, uint32_t least, uint32_t most, uint32_t *number)
{
    unsigned long long value = strtoull(text, NULL, 10);

    if (!*text || text[strspn(text, DIGITS)] || value < least || value > most)
        return false;
    *number = (uint32_t)value;
    return true;
}

bool words_duration(const char *text, uint32_t *ms)
{
    char *unit;
    double amount = strtod(text, &unit);

    /* strtod also takes signs, exponents and hexadecimal. */
    if (unit == text || unit != text + strspn(text, DIGITS "."))
        return false;
    unit += *unit == ' ';
    if (!*unit && amount == 0) {
        *ms = 0;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        double rounded = amount * units[i].ms + 0.5;

        if (!strcasecmp(unit, units[i].name) && rounded < UINT32_MAX) {
            *ms = (uint32_t)rounded;
            return true;
        }
    }
    return false;
}

struct message_text words_duration_text(uint32_t ms)
{
    struct message_text out = {"0"};
    size_t i = 0;

    while (ms % units[i].ms)
        i++;
    if (ms)
        snprintf(out.text, sizeof(out.text), "%u%s", ms / units[i].ms, units[i].name);
    return out;
}

const char *config_mode_name(enum mode mode)
{
    return words_modes[mode];
}

const char *config_policy_name(enum policy policy)
{
    return words_policies[policy];
}

int config_parse_policy(const char *text, enum policy *policy, struct error *error)
{
    int found = words_find(words_policies, "policy", text, error);

    if (found < 0)
        return found;
    *policy = (enum policy)found;
    return 0;
}

int config_parse_die_unit(const char *text, enum die_unit *unit, struct error *error)
{
    int found = words_find(words_die_units, "die-unit", text, error);

    if (found < 0)
        return found;
    *unit = (enum die_unit)found;
    return 0;
}

int config_parse_weight(const char *text, int *weight, struct error *error)
{
    uint32_t number;

    if (!strcasecmp(text, "auto"))
        *weight = WEIGHT_AUTO;
    else if (words_number(text, 0, MAX_WEIGHT, &number))
        *weight = (int)number;
    else
        return error_set(error, -EINVAL, "bad weight %s; accepted: auto, or 0 to %d",
                         message_quote(text).text, MAX_WEIGHT);
    return 0;
}

int config_parse_duration(const char *text, uint32_t *ms, struct error *error)
{
    if (words_duration(text, ms))
        return 0;
    return error_set(error, -EINVAL, "bad duration %s; accepted: up to 49d, " WORDS_UNITS,
                     message_quote(text).text);
}
