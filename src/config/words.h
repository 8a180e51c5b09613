/* Keywords, numbers and durations, as both the file and the command line spell them. */
#pragma once

#include <stdint.h>

#include "config/message.h"

/* In the order of their enums, and ended by NULL. */
extern const char *const words_modes[];
extern const char *const words_policies[];
extern const char *const words_die_units[];

/* The position of `text` in `words`, in any letter case; or an error about the `what`. */
int words_find(const char *const *words, const char *what, const char *text, struct error *error);
/* Decimal digits alone. */
bool words_number(const char *text, uint32_t least, uint32_t most, uint32_t *number);
bool words_duration(const char *text, uint32_t *ms);
struct message_text words_duration_text(uint32_t ms);

#define WORDS_UNITS "with a unit (ms, s, min, h, d)"
