/* Collects findings, and shows them as text or JSON. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "doctor/doctor.h"

static const char *const level_names[DOCTOR_LEVEL_COUNT] = {"ok", "skipped", "advice", "fault"};

/* Devices and firewall chains may have any bytes in their names. */
static char *printable_copy(const char *text)
{
    json_t *utf8 = json_string(text);
    char *copy = memory_string(text);

    for (unsigned char *byte = (unsigned char *)copy; *byte; byte++) {
        if (*byte < ' ' || *byte == 0x7f || (*byte > 0x7f && !utf8))
            *byte = '?';
        else if (*byte == 0xc2 && byte[1] < 0xa0) /* the controls U+0080 to U+009F */
            byte[0] = byte[1] = '?';
    }
    json_decref(utf8);
    return copy;
}

static bool has_room_for(struct doctor_report *report, const struct doctor_finding *finding)
{
    size_t alike = 0;

    for (size_t i = 0; i < report->count; i++) {
        const struct doctor_finding *earlier = &report->findings[i];

        if (earlier->level != finding->level || strcmp(earlier->check, finding->check) != 0)
            continue;
        if (strcmp(earlier->text, finding->text) == 0)
            return false;
        alike++;
    }
    report->shortened |= alike == DOCTOR_FINDINGS_SHOWN;
    return alike < DOCTOR_FINDINGS_SHOWN;
}

void doctor_report_add(struct doctor_report *report, const char *check, enum doctor_level level,
                       const char *text, const char *remedy)
{
    struct doctor_finding finding = {check, level, printable_copy(text), NULL};

    if (!has_room_for(report, &finding)) {
        free(finding.text);
        return;
    }
    finding.remedy = printable_copy(remedy);
    *APPEND(report->findings, report->count) = finding;
}

size_t doctor_report_count(const struct doctor_report *report, enum doctor_level level)
{
    size_t count = 0;

    for (size_t i = 0; i < report->count; i++)
        count += report->findings[i].level == level;
    return count;
}

void doctor_report_print(const struct doctor_report *report, FILE *out)
{
    size_t faults = doctor_report_count(report, DOCTOR_FAULT);
    size_t advice = doctor_report_count(report, DOCTOR_ADVICE);

    for (size_t i = 0; i < report->count; i++) {
        const struct doctor_finding *finding = &report->findings[i];

        fprintf(out, "%-8s %-11s %s\n", level_names[finding->level], finding->check, finding->text);
        if (*finding->remedy)
            fprintf(out, "%21s-> %s\n", "", finding->remedy);
    }
    fprintf(out, "\n%zu fault%s, %zu piece%s of advice", faults, faults == 1 ? "" : "s", advice,
            advice == 1 ? "" : "s");
    if (report->shortened)
        fprintf(out, "; a check stops at %d of each, so mend these and run it again",
                DOCTOR_FINDINGS_SHOWN);
    fputc('\n', out);
}

json_t *doctor_report_json(const struct doctor_report *report)
{
    json_t *findings = json_array();

    for (size_t i = 0; i < report->count; i++) {
        const struct doctor_finding *finding = &report->findings[i];

        json_array_append_new(findings, json_pack("{ss ss ss ss}", "check", finding->check, "level",
                                                  level_names[finding->level], "text",
                                                  finding->text, "remedy", finding->remedy));
    }
    return json_pack("{si si si sb so}", "version", 1, "faults",
                     (int)doctor_report_count(report, DOCTOR_FAULT), "advice",
                     (int)doctor_report_count(report, DOCTOR_ADVICE), "shortened",
                     report->shortened, "findings", findings);
}

void doctor_report_free(struct doctor_report *report)
{
    for (size_t i = 0; i < report->count; i++) {
        free(report->findings[i].text);
        free(report->findings[i].remedy);
    }
    free(report->findings);
    *report = (struct doctor_report){0};
}
