#include "ctl/top_screen.h"

#include <curses.h>
#include <langinfo.h>
#include <math.h>
#include <stdlib.h>
#include <wchar.h>

#include "report/escape.h"

enum {
    STEPS = 8 /* of a bar's or a chart's cell */
};

bool top_screen_open(void)
{
    const char *no_color = getenv("NO_COLOR");

    if (!newterm(NULL, stdout, stdin))
        return false;
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    if ((!no_color || !*no_color) && has_colors()) {
        start_color();
        use_default_colors();
        init_pair(TOP_GOOD, COLOR_GREEN, -1);
        init_pair(TOP_WARNING, COLOR_YELLOW, -1);
        init_pair(TOP_BAD, COLOR_RED, -1);
        init_pair(TOP_CHART, COLOR_CYAN, -1);
    }
    return true;
}

static void set_style(enum top_style style)
{
    attr_t weight = style == TOP_TITLE || style == TOP_BAD ? A_BOLD : A_NORMAL;

    attr_set(style == TOP_HEADING ? A_REVERSE : weight,
             (short)(COLOR_PAIRS > 0 && style <= TOP_CHART ? style : 0), NULL);
}

static void put(struct top_pen *pen, wchar_t character)
{
    int width = wcwidth(character);

    if (pen->column + width <= COLS)
        mvaddnwstr(pen->row, pen->column, &character, 1);
    pen->column += width;
}

void top_screen_text(struct top_pen *pen, enum top_style style, int width, const char *text)
{
    int end = width ? pen->column + width : COLS;
    struct buffer safe = {0};

    set_style(style);
    escape_text(&safe, text);
    for (size_t i = 0; i < safe.size;) {
        wchar_t character;
        int size = mbtowc(&character, safe.bytes + i, safe.size - i);

        if (size < 1 || wcwidth(character) < 0)
            character = L'?';
        if (pen->column + wcwidth(character) > end)
            break;
        put(pen, character);
        i += size < 1 ? 1 : size;
    }
    while (width && pen->column < end)
        put(pen, L' ');
    buffer_free(&safe);
}

static bool has_blocks(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

/* Anything above 0 shows. */
static int steps(double share, int most)
{
    return share > 0 ? (int)fmax(round(fmin(share, 1) * most), 1) : 0;
}

void top_screen_bar(struct top_pen *pen, int width, double share)
{
    const wchar_t *cells = has_blocks() ? L" ▏▎▍▌▋▊▉█" : L" ---=====";

    set_style(TOP_CHART);
    for (int i = 0, left = steps(share, width * STEPS); i < width; i++, left -= STEPS)
        put(pen, cells[left > STEPS ? STEPS : left > 0 ? left : 0]);
}

void top_screen_chart(struct top_pen *pen, int width, const float *values, double highest)
{
    const wchar_t *cells = has_blocks() ? L" ▁▂▃▄▅▆▇" : L" _.-=+*#";

    /* One step short of a full cell, so that the charts of neighbouring rows stay apart. */
    set_style(TOP_CHART);
    for (int i = width - 1; i >= 0; i--)
        put(pen, cells[steps(values[i] / highest, STEPS - 1)]);
}

static struct top_number format(double value, bool tenths, const char *suffix)
{
    struct top_number number;

    snprintf(number.text, sizeof(number.text), "%.*f%s", tenths && value > 0 && value < 9.95, value,
             suffix);
    return number;
}

struct top_number top_screen_number(double value, enum top_unit unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t power = 0;

    if (isnan(value))
        return (struct top_number){"-"};
    if (unit == TOP_UNIT_RATIO)
        return format(value * 100, false, "%");
    if (unit == TOP_UNIT_SECONDS)
        return value < 0.9995 ? format(value * 1000, true, "ms") : format(value, true, "s");
    for (; value >= (power ? 999.5 : 9999.5) && power < 6; power++)
        value /= 1000;
    return format(value, power > 0 || unit == TOP_UNIT_RATE, prefixes[power]);
}
