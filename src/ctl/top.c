#include <curses.h>
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/command.h"
#include "ctl/top_screen.h"
#include "ctl/top_view.h"

enum {
    SHORTEST_INTERVAL_MS = 100,
    LONGEST_INTERVAL_MS = 3600000,
    SILENCE_MS = 2000, /* keys wait this long on a frozen daemon */
    LAST_LINE = 1 << 30,
};

struct top {
    struct control_client daemon;
    const char *service;
    uint32_t interval_ms, count;
    struct top_model model;
    struct top_view view;
    struct error error;
};

static int sample(struct top *top)
{
    struct control_request request = {.command = "status", .service = top->service};
    uint64_t now_ms = clock_ms();
    json_t *status;
    int result = control_ask_json(&top->daemon, request, &status, &top->error);

    top->view.trouble = result == 0 ? NULL : top->error.text;
    if (result == 0)
        top_model_update(&top->model, status, now_ms);
    else if (result == -ENOTCONN || result == -ETIMEDOUT)
        top->view.trouble =
            "dielbd is not reachable: figures are old. Unless unloaded, forwarding goes on.";
    return result;
}

/* False to quit. */
static bool press(struct top_view *view, int key)
{
    if (key == 'b')
        view->charted = (view->charted + 1) % TOP_CHARTED;
    else if (key == 'r')
        view->reasons = !view->reasons;
    else if (key == KEY_DOWN || key == 'j')
        view->scroll++;
    else if (key == KEY_UP || key == 'k')
        view->scroll--;
    else if (key == KEY_NPAGE || key == ' ')
        view->scroll += top_view_page();
    else if (key == KEY_PPAGE)
        view->scroll -= top_view_page();
    else if (key == KEY_HOME || key == 'g')
        view->scroll = 0;
    else if (key == KEY_END || key == 'G')
        view->scroll = LAST_LINE;
    return key != 'q' && key != 'Q';
}

/* Where SIGHUP is ignored, a terminal that has gone would make getch return at once, forever. */
static bool terminal_has_gone(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) > 0;
}

/* Shows one sample for an interval. A resize comes as a key, and draws again. False to quit. */
static bool show(struct top *top)
{
    uint64_t end_ms = clock_ms() + top->interval_ms;

    for (uint64_t now_ms; (now_ms = clock_ms()) < end_ms;) {
        top_view_draw(&top->view, &top->model);
        timeout((int)(end_ms - now_ms));
        if (!press(&top->view, getch()) || terminal_has_gone())
            return false;
    }
    return true;
}

static int watch(struct top *top)
{
    if (!top_screen_open())
        return command_fail("cannot draw on this terminal; check TERM");
    top->daemon.timeout_ms = SILENCE_MS;
    for (uint64_t shown = 1; show(top) && shown != top->count; shown++)
        sample(top);
    endwin();
    return EXIT_DONE;
}

static int print_samples(struct top *top)
{
    for (uint64_t shown = 0;; sample(top)) {
        if (top->view.trouble) {
            command_fail("%s", top->view.trouble);
        } else {
            command_print_json(json_incref(top->model.status));
            if (fflush(stdout) != 0 || ++shown == top->count)
                return EXIT_DONE;
        }
        poll(NULL, 0, (int)top->interval_ms);
    }
}

static int run(const struct invocation *invocation)
{
    struct top top = {invocation->daemon, invocation->operands[0], .interval_ms = 1000};
    int status;

    if (!command_duration(invocation, "interval", &top.interval_ms) ||
        !command_count(invocation, &top.count))
        return EXIT_USAGE;
    if (top.interval_ms < SHORTEST_INTERVAL_MS || top.interval_ms > LONGEST_INTERVAL_MS)
        return command_misuse(invocation, "--interval is '%s'; 100ms to 1h is accepted",
                              command_option(invocation, "interval"));
    status = command_outcome(invocation, sample(&top), &top.error);
    if (status != EXIT_DONE)
        return status;
    if (invocation->json)
        status = print_samples(&top);
    else if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        status = watch(&top);
    else
        status = command_misuse(invocation, "top needs a terminal; try 'status' or 'top --json'");
    top_model_free(&top.model);
    return status;
}

const struct command command_top = {
    .name = "top",
    .usage = "[SERVICE] [--interval T] [--count N]",
    .summary = "watch the dies live, with rates, response times and bars",
    .details = "Keys: q quits, b changes what the bars and the history show, r shows every\n"
               "die's reason, and arrows scroll. NO_COLOR turns colour off.\n"
               "With --json it prints a line of 'status --json' per interval.\n",
    .examples = "dielbctl top web --interval 500ms\n",
    .options = {{"interval", "T", "time between updates (1s)"},
                {"count", "N", "stop after N updates"}},
    .max_operands = 1,
    .json = true,
    .run = run,
};
