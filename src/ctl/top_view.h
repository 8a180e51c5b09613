/* The layout of `top`. */
#pragma once

#include "ctl/top_model.h"

struct top_view {
    int scroll; /* the first line shown; drawing brings it within range */
    enum top_measure charted;
    bool reasons;        /* for every die, not only those that are not up */
    const char *trouble; /* why the figures are old, or NULL */
};

void top_view_draw(struct top_view *view, const struct top_model *model);
/* Lines that one screen holds. */
int top_view_page(void);
