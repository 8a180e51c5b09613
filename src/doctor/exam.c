/* Runs the checks in order. */
#include "doctor/exam.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum needs {
    NEEDS_NOTHING,
    NEEDS_FILE,
    NEEDS_PORTS
};

static const struct check_entry {
    const char *name;
    void (*run)(struct exam *exam);
    unsigned modes; /* those that it concerns */
    enum needs needs;
    const char *passed;
} checks[] = {
    {"config", exam_config, MODES_ALL, NEEDS_NOTHING, NULL},
    {"kernel", exam_kernel, MODES_ALL, NEEDS_NOTHING, NULL},
    {"privileges", exam_privileges, MODES_ALL, NEEDS_NOTHING, "dielbd can be started from here"},
    {"interfaces", exam_interfaces, MODES_ALL, NEEDS_NOTHING, "every port is up"},
    {"xdp", exam_xdp, MODES_ALL, NEEDS_PORTS, "no other XDP program is attached"},
    {"offloads", exam_offloads, MODES_ALL, NEEDS_PORTS, "none is in the way"},
    {"queues", exam_queues, MODES_ALL, NEEDS_PORTS, "no NIC reports too few, or XDP errors"},
    {"irqbalance", exam_irqbalance, MODES_LOCAL, NEEDS_NOTHING, "not running"},
    {"forwarding", exam_forwarding, MODES_FRONT, NEEDS_PORTS, "on for every interface"},
    {"routes", exam_routes, MODES_FRONT, NEEDS_FILE,
     "every target has a route that suits its mode"},
    {"firewall", exam_firewall, MODES_FRONT, NEEDS_NOTHING, "no rules that a service would bypass"},
    {"listeners", exam_listeners, MODES_LOCAL, NEEDS_FILE, "each is there, and keeps to a die"},
    {"limits", exam_limits, MODES_ALL, NEEDS_NOTHING, "backlogs, files and ports have room"},
};

struct exam_text exam_text(const char *format, ...)
{
    struct exam_text out;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(out.text, sizeof(out.text), format, arguments);
    va_end(arguments);
    return out;
}

struct exam_text exam_word(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    struct exam_text out = {"'"};
    char *end = out.text + 1;

    if (!word[strspn(word, plain)])
        return exam_text("%s", word);
    for (; *word && end < out.text + sizeof(out.text) - sizeof("'\\'''"); word++)
        end = stpcpy(end, *word == '\'' ? "'\\''" : (char[]){*word, 0});
    *end = '\'';
    return out;
}

void exam_note(struct exam *exam, enum doctor_level level, struct exam_text text,
               struct exam_text remedy)
{
    doctor_report_add(exam->report, exam->check, level, text.text, remedy.text);
}

enum doctor_level exam_fault_in(const struct exam *exam, unsigned modes)
{
    return exam->has_file && (exam->modes & modes) ? DOCTOR_FAULT : DOCTOR_ADVICE;
}

bool exam_native(const struct exam *exam, const struct host_link *port)
{
    return port->xdp ? port->xdp == HOST_XDP_NATIVE : exam->config->xdp_mode != XDP_MODE_GENERIC;
}

int exam_pid_of(const char *path)
{
    return (int)strtol(path + strlen("/proc/"), NULL, 10);
}

static void run_check(struct exam *exam, const struct check_entry *check)
{
    size_t before = exam->report->count;

    exam->check = check->name;
    if (!(check->modes & exam->modes))
        return;
    if (check->needs == NEEDS_FILE && !exam->has_file)
        exam_note(exam, DOCTOR_SKIPPED, exam_text("needs a config file with a service"), NO_REMEDY);
    else if (check->needs == NEEDS_PORTS && !exam->port_count)
        exam_note(exam, DOCTOR_SKIPPED, exam_text("there is no port to look at"), NO_REMEDY);
    else
        check->run(exam);
    if (check->passed && exam->report->count == before)
        exam_note(exam, DOCTOR_OK, exam_text("%s", check->passed), NO_REMEDY);
}

void doctor_examine(const char *path, const char *daemon_socket, struct doctor_report *report)
{
    struct config empty = {0};
    struct exam exam = {.report = report,
                        .path = path,
                        .daemon_socket = daemon_socket,
                        .config = &empty,
                        .modes = MODES_ALL};
    struct error error;

    if (host_open(&exam.host, &error) < 0) {
        doctor_report_add(report, "kernel", DOCTOR_FAULT, error.text, "allow AF_NETLINK sockets");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        run_check(&exam, &checks[i]);
    if (exam.config != &empty)
        config_free(exam.config);
    free(exam.ports);
    host_close(exam.host);
}
