/* Kernel limits that starve a busy server. */
#include "doctor/exam.h"
#include "host/kernel.h"

enum {
    GOOD_BACKLOG = 4096,
    GOOD_PORT_COUNT = 16384,
    NEARLY_FULL_PERCENT = 80
};

static void check_at_least(struct exam *exam, const char *name, long least, const char *effect)
{
    long value;

    if (host_sysctl(name, &value, 1) && value < least)
        exam_note(exam, DOCTOR_ADVICE, exam_text("%s is %ld, %s", name, value, effect),
                  exam_text("sysctl -w %s=%ld", name, least));
}

static void check_room(struct exam *exam, const char *in_use, const char *limit, const char *what)
{
    long used, most;

    if (host_sysctl(in_use, &used, 1) && host_sysctl(limit, &most, 1) && most > 0 &&
        used * 100 / most >= NEARLY_FULL_PERCENT)
        exam_note(exam, DOCTOR_ADVICE, exam_text("%ld of %ld %s are in use", used, most, what),
                  exam_text("sysctl -w %s=%ld", limit, 4 * most));
}

void exam_limits(struct exam *exam)
{
    long ports[2];

    if (host_sysctl("net.ipv4.ip_local_port_range", ports, 2) &&
        ports[1] - ports[0] + 1 < GOOD_PORT_COUNT)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("health checks and other outgoing connections have only %ld ports",
                            ports[1] - ports[0] + 1),
                  exam_text("sysctl -w net.ipv4.ip_local_port_range='32768 60999'"));
    check_room(exam, "fs.file-nr", "fs.file-max", "open files");
    if (!(exam->modes & MODES_LOCAL))
        return;
    check_at_least(exam, "net.core.somaxconn", GOOD_BACKLOG, "which caps every listen backlog");
    check_at_least(exam, "net.ipv4.tcp_syncookies", 1, "so a SYN flood shuts clients out");
    check_room(exam, "net.netfilter.nf_conntrack_count", "net.netfilter.nf_conntrack_max",
               "conntrack entries");
}
