#include "ctl/top_view.h"

#include <curses.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ctl/top_screen.h"

enum {
    HEADER_LINES = 3,
    FOOTER_LINES = 1,
    NAME_WIDTH = 6,
    STATE_WIDTH = 9,
    BAR_WIDTH = 8,
    WIDE_SCREEN = 110,
};

static const struct column {
    const char *title;
    enum top_measure measure;
    enum top_unit unit;
    int width;
    bool wide_only;
} columns[] = {
    {"WGT", TOP_WEIGHT, TOP_UNIT_COUNT, 5, false},
    {"PEND", TOP_PENDING, TOP_UNIT_COUNT, 5, false},
    {"OPEN", TOP_CONNECTIONS, TOP_UNIT_COUNT, 5, false},
    {"CONN/s", TOP_CONNECTION_RATE, TOP_UNIT_RATE, 7, false},
    {"REQ/s", TOP_REQUEST_RATE, TOP_UNIT_RATE, 6, false},
    {"IN b/s", TOP_BIT_RATE_IN, TOP_UNIT_RATE, 7, true},
    {"OUT b/s", TOP_BIT_RATE_OUT, TOP_UNIT_RATE, 8, true},
    {"P50", TOP_P50, TOP_UNIT_SECONDS, 6, false},
    {"P99", TOP_P99, TOP_UNIT_SECONDS, 6, false},
    {"CPU", TOP_CPU_USE, TOP_UNIT_RATIO, 5, false},
};

struct page {
    const struct top_view *view;
    int name_width, bar_width, history_width;
    bool has_cpu_use;
    int line; /* counts all lines, shown or not */
};

/* What fills a bar and a chart: the highest among a service's dies. */
struct scale {
    double now, ever;
};

int top_view_page(void)
{
    return MAX(LINES - HEADER_LINES - FOOTER_LINES, 1);
}

static bool is_shown(const struct page *page, const struct column *column)
{
    if (column->measure == TOP_CPU_USE)
        return page->has_cpu_use;
    return !column->wide_only || COLS >= WIDE_SCREEN;
}

/* Room beyond 80 columns goes to long names first, then to the history and the bars. */
static struct page lay_out(const struct top_view *view, const struct top_model *model)
{
    int spare = COLS - NAME_WIDTH - 1 - STATE_WIDTH - 2 * (BAR_WIDTH + 1), longest = NAME_WIDTH;
    struct page page = {.view = view};

    for (size_t i = 0; i < model->service_count; i++) {
        for (size_t j = 0; j < model->services[i].die_count; j++) {
            const struct top_die *die = &model->services[i].dies[j];

            longest = MAX(longest, (int)strlen(top_model_text(die->status, "name")));
            page.has_cpu_use |= !isnan(die->now[TOP_CPU_USE]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        spare -= is_shown(&page, &columns[i]) ? columns[i].width : 0;
    /* Even at 80 columns, a name that tells dies apart is worth two columns of each chart. */
    page.name_width = MIN(longest, NAME_WIDTH + MAX(spare, 0) + 4);
    spare -= page.name_width - NAME_WIDTH;
    page.history_width =
        MIN(BAR_WIDTH + (spare > 0 ? spare * 2 / 3 : MAX(spare / 2, -2)), TOP_HISTORY);
    spare -= page.history_width - BAR_WIDTH;
    page.bar_width = MAX(MIN(BAR_WIDTH + spare, 3 * BAR_WIDTH), BAR_WIDTH - 2);
    return page;
}

/* False if the line is scrolled out of sight. */
static bool next_line(struct page *page, struct top_pen *pen)
{
    int row = page->line++ - page->view->scroll;

    *pen = (struct top_pen){HEADER_LINES + row, 0};
    return row >= 0 && row < top_view_page();
}

static void say(struct top_pen *pen, enum top_style style, const char *label, const char *text)
{
    top_screen_text(pen, style, 0, label);
    top_screen_text(pen, style, 0, text);
}

static void put_right(struct top_pen *pen, enum top_style style, int width, const char *text,
                      const char *mark)
{
    top_screen_text(pen, style, MAX(width - (int)(strlen(text) + strlen(mark)), 0), "");
    say(pen, style, text, mark);
}

static const char *mark(const json_t *object, const char *setting)
{
    const json_t *settings = json_object_get(object, "set_by_hand");

    for (size_t i = 0; i < json_array_size(settings); i++) {
        const char *name = json_string_value(json_array_get(settings, i));

        if (name && strcmp(name, setting) == 0)
            return "*";
    }
    return "";
}

static struct top_number count(const json_t *object, const char *key)
{
    return top_screen_number(json_number_value(json_object_get(object, key)), TOP_UNIT_COUNT);
}

static void draw_summary(const struct top_model *model)
{
    const json_t *ports = json_object_get(model->status, "ports");
    struct top_pen pen = {0};

    say(&pen, TOP_TITLE, "dielb", "");
    say(&pen, TOP_PLAIN, "  flows ", count(model->status, "flows").text);
    say(&pen, TOP_PLAIN, " of ", count(model->status, "flows_limit").text);
    say(&pen, model->drop_rate > 0 ? TOP_WARNING : TOP_PLAIN, "  drops/s ",
        top_screen_number(model->drop_rate, TOP_UNIT_RATE).text);
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        bool attached = json_is_true(json_object_get(port, "attached"));

        say(&pen, TOP_PLAIN, i ? ", " : "  ", top_model_text(port, "name"));
        say(&pen, attached ? TOP_PLAIN : TOP_BAD, " ",
            attached ? top_model_text(port, "xdp_mode") : "not attached");
    }
}

static void draw_headings(const struct page *page)
{
    struct top_pen pen = {HEADER_LINES - 1, 0};
    const char *charted = "";

    top_screen_text(&pen, TOP_HEADING, page->name_width + 1, "DIE");
    top_screen_text(&pen, TOP_HEADING, STATE_WIDTH, "STATE");
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (is_shown(page, &columns[i]))
            put_right(&pen, TOP_HEADING, columns[i].width, columns[i].title, "");
        if (columns[i].measure == page->view->charted)
            charted = columns[i].title;
    }
    top_screen_text(&pen, TOP_HEADING, 1, "");
    top_screen_text(&pen, TOP_HEADING, page->bar_width, charted);
    top_screen_text(&pen, TOP_HEADING, COLS, " TREND");
}

static struct scale find_scale(const struct top_service *service, const struct page *page)
{
    enum top_measure measure = page->view->charted;
    struct scale scale = {0, 0};

    if (measure == TOP_CPU_USE)
        return (struct scale){1, 1};
    for (size_t i = 0; i < service->die_count; i++) {
        scale.now = fmax(scale.now, service->dies[i].now[measure]);
        for (int age = 0; age < page->history_width; age++)
            scale.ever = fmax(scale.ever, service->dies[i].history[measure][age]);
    }
    return scale;
}

static void draw_figures(struct top_pen *pen, const struct page *page, const struct top_die *die,
                         struct scale scale)
{
    enum top_measure charted = page->view->charted;

    for (const struct column *column = columns; column < columns + COUNT_OF(columns); column++)
        if (is_shown(page, column))
            put_right(pen, TOP_PLAIN, column->width,
                      top_screen_number(die->now[column->measure], column->unit).text,
                      column->measure == TOP_WEIGHT ? mark(die->status, "weight") : "");
    pen->column++;
    top_screen_bar(pen, page->bar_width, die->now[charted] / scale.now);
    pen->column++;
    top_screen_chart(pen, page->history_width, die->history[charted], scale.ever);
}

static void draw_die(struct page *page, const struct top_die *die, struct scale scale)
{
    const char *state = top_model_text(die->status, "state");
    enum top_style style = strcmp(state, "up") == 0     ? TOP_GOOD
                           : strcmp(state, "down") == 0 ? TOP_BAD
                                                        : TOP_WARNING;
    struct top_pen pen;

    if (next_line(page, &pen)) {
        top_screen_text(&pen, TOP_PLAIN, page->name_width, top_model_text(die->status, "name"));
        pen.column++;
        say(&pen, style, state, mark(die->status, "drain"));
        pen.column = page->name_width + 1 + STATE_WIDTH;
        draw_figures(&pen, page, die, scale);
    }
    if ((page->view->reasons || style != TOP_GOOD) && next_line(page, &pen)) {
        pen.column = page->name_width + 1;
        say(&pen, TOP_PLAIN, top_model_text(die->status, "reason"), "");
    }
}

static void draw_title(struct top_pen *pen, const struct top_service *service)
{
    const json_t *status = service->status;

    say(pen, TOP_TITLE, top_model_text(status, "name"), "");
    say(pen, TOP_PLAIN, "  mode ", top_model_text(status, "mode"));
    say(pen, TOP_PLAIN, ", policy ", top_model_text(status, "policy"));
    say(pen, TOP_PLAIN, mark(status, "policy"), "");
    if (json_is_true(json_object_get(status, "bypassed")))
        say(pen, TOP_WARNING, "  BYPASSED", mark(status, "bypass"));
    else if (!json_is_true(json_object_get(status, "ready")))
        say(pen, TOP_BAD, "  NOT READY", "");
    if (service->fallback_rate > 0)
        say(pen, TOP_WARNING, "  fallbacks/s ",
            top_screen_number(service->fallback_rate, TOP_UNIT_RATE).text);
}

static void draw_service(struct page *page, const struct top_service *service)
{
    const char *note = top_model_text(service->status, "note");
    struct scale scale = find_scale(service, page);
    struct top_pen pen;

    page->line += page->line > 0;
    if (next_line(page, &pen))
        draw_title(&pen, service);
    if (*note && next_line(page, &pen))
        say(&pen, TOP_WARNING, "note: ", note);
    for (size_t i = 0; i < service->die_count; i++)
        draw_die(page, &service->dies[i], scale);
}

static void draw_footer(const struct page *page)
{
    struct top_pen pen = {LINES - 1, 0};
    char position[64] = "";

    if (page->line > top_view_page())
        snprintf(position, sizeof(position), "  arrows scroll: %d-%d of %d", page->view->scroll + 1,
                 page->view->scroll + top_view_page(), page->line);
    say(&pen, TOP_PLAIN, "q quit  b bars  r reasons  * set by hand", position);
}

/* Returns the number of lines, shown or not. */
static int draw(const struct top_view *view, const struct top_model *model)
{
    struct page page = lay_out(view, model);
    struct top_pen pen = {1, 0};

    erase();
    draw_summary(model);
    if (view->trouble)
        say(&pen, TOP_BAD, view->trouble, "");
    else if (json_is_false(json_object_get(model->status, "last_reload_successful")))
        say(&pen, TOP_WARNING, "the last reload failed; 'dielbctl reload' says why", "");
    draw_headings(&page);
    for (size_t i = 0; i < model->service_count; i++)
        draw_service(&page, &model->services[i]);
    if (LINES > HEADER_LINES + FOOTER_LINES)
        draw_footer(&page);
    return page.line;
}

void top_view_draw(struct top_view *view, const struct top_model *model)
{
    int last;

    view->scroll = MAX(view->scroll, 0);
    last = draw(view, model) - top_view_page();
    if (view->scroll > MAX(last, 0)) {
        view->scroll = MAX(last, 0);
        draw(view, model);
    }
    refresh();
}
