/* The NICs' queues, and what moves their interrupts. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "doctor/exam.h"
#include "host/nic.h"

static void check_queue_count(struct exam *exam, const struct host_link *port)
{
    struct host_nic nic = host_nic(exam->host, port->name);
    unsigned cpus = (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
    unsigned best = nic.max_queues < cpus ? nic.max_queues : cpus;

    if (*port->kind || !nic.rx_queues || nic.rx_queues >= cpus)
        return;
    exam_note(exam, DOCTOR_ADVICE,
              exam_text("%s has %u queue%s for %u CPUs: fewer CPUs receive, and some drivers drop "
                        "what XDP sends from the rest",
                        port->name, nic.rx_queues, nic.rx_queues == 1 ? "" : "s", cpus),
              best > nic.rx_queues
                  ? exam_text("ethtool -L %s combined %u", exam_word(port->name).text, best)
                  : exam_text("it can have no more; watch the redirect_failed drop counter"));
}

/* Drivers name their counters freely. A plain xdp_drop counts verdicts, and is no error. */
static bool counts_xdp_errors(const char *name)
{
    return strstr(name, "xdp") && (strstr(name, "err") || strstr(name, "fail") ||
                                   strstr(name, "full") || strstr(name, "tx_drop"));
}

static void check_counters(struct exam *exam, const struct host_link *port)
{
    struct host_nic_counter *counters;
    const struct host_nic_counter *worst = NULL;
    size_t count = host_nic_counters(exam->host, port->name, &counters);

    for (size_t i = 0; i < count; i++)
        if (counters[i].value > (worst ? worst->value : 0) && counts_xdp_errors(counters[i].name))
            worst = &counters[i];
    if (worst)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s has lost packets that XDP sent: %s is %llu", port->name,
                            worst->name, (unsigned long long)worst->value),
                  exam_text("if ethtool -S %s shows it growing, mend the offloads, or add queues "
                            "(-L) or ring entries (-G)",
                            exam_word(port->name).text));
    free(counters);
}

void exam_queues(struct exam *exam)
{
    for (size_t i = 0; i < exam->port_count; i++) {
        check_queue_count(exam, &exam->ports[i].link);
        check_counters(exam, &exam->ports[i].link);
    }
}

void exam_irqbalance(struct exam *exam)
{
    glob_t paths = {0};

    glob("/proc/[0-9]*/comm", GLOB_NOSORT, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        FILE *file = fopen(paths.gl_pathv[i], "re");
        char name[32];

        if (!file)
            continue;
        if (fgets(name, sizeof(name), file) && strcmp(name, "irqbalance\n") == 0)
            exam_note(exam, DOCTOR_ADVICE,
                      exam_text("irqbalance is running (pid %d), and moves interrupts away from "
                                "where dielbctl tune puts them",
                                exam_pid_of(paths.gl_pathv[i])),
                      exam_text("systemctl disable --now irqbalance, or give it --banirq for each "
                                "of the NICs' interrupts"));
        fclose(file);
    }
    globfree(&paths);
}
