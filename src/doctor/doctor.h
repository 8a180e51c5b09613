/* Checks the host and a config file against what each mode needs. Changes nothing. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

enum doctor_level {
    DOCTOR_OK,
    DOCTOR_SKIPPED,
    DOCTOR_ADVICE,
    DOCTOR_FAULT,
    DOCTOR_LEVEL_COUNT
};

enum {
    DOCTOR_FINDINGS_SHOWN = 20 /* for each check and level */
};

struct doctor_finding {
    const char *check;
    enum doctor_level level;
    char *text, *remedy; /* UTF-8 without control characters; the remedy may be "" */
};

/* Starts zeroed. */
struct doctor_report {
    struct doctor_finding *findings;
    size_t count;
    bool shortened; /* some check had more to say than is shown */
};

/*
 * `path` is the config file, or NULL for the default one, which need not exist. If a daemon
 * listens at `daemon_socket`, its file is the default.
 */
void doctor_examine(const char *path, const char *daemon_socket, struct doctor_report *report);

/* Copies the texts. A finding that the check has made already is left out. */
void doctor_report_add(struct doctor_report *report, const char *check, enum doctor_level level,
                       const char *text, const char *remedy);
size_t doctor_report_count(const struct doctor_report *report, enum doctor_level level);
void doctor_report_print(const struct doctor_report *report, FILE *out);
json_t *doctor_report_json(const struct doctor_report *report);
void doctor_report_free(struct doctor_report *report);
