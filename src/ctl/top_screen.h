/* The terminal of `top`: clipped text, short numbers, bars and charts. */
#pragma once

#include <stdbool.h>

enum top_style {
    TOP_PLAIN,
    TOP_GOOD,
    TOP_WARNING,
    TOP_BAD,
    TOP_CHART,
    TOP_TITLE,
    TOP_HEADING,
};

enum top_unit {
    TOP_UNIT_COUNT,
    TOP_UNIT_RATE,
    TOP_UNIT_SECONDS,
    TOP_UNIT_RATIO
};

/* Moves right as things are drawn. Whatever falls off the screen is left out. */
struct top_pen {
    int row, column;
};

struct top_number {
    char text[16];
};

/* False if the terminal's type is unknown. The caller ends with endwin. */
bool top_screen_open(void);

/* Cut or padded to `width` columns; with 0, as wide as it is. */
void top_screen_text(struct top_pen *pen, enum top_style style, int width, const char *text);
/* `share` is 0 to 1. */
void top_screen_bar(struct top_pen *pen, int width, double share);
/* `values` has the newest first, which is drawn on the right. */
void top_screen_chart(struct top_pen *pen, int width, const float *values, double highest);

/* At most five characters; "-" for NAN. */
struct top_number top_screen_number(double value, enum top_unit unit);
