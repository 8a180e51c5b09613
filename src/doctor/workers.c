/* Where the workers behind a service's listeners run, and what holds them back. */
#include <netinet/in.h>
#include <sys/resource.h>

#include "doctor/exam.h"
#include "topology/topology.h"

enum {
    SMALL_BACKLOG = 256,
    SMALL_FILE_LIMIT = 1024
};

static bool on_one_die(const struct config_service *service, const struct topology *topology,
                       const cpu_set_t *cpus)
{
    bool discovered = service->auto_dies;

    for (size_t i = 0; i < service->die_count; i++) {
        if (service->dies[i].cpus && cpus_within(cpus, service->dies[i].cpus))
            return true;
        discovered |= !service->dies[i].cpus;
    }
    return discovered && topology_die_of(topology, cpus);
}

static void check_placement(struct exam *exam, const struct config_service *service,
                            const struct topology *topology, const struct listener *listener)
{
    bool everywhere = true;

    if (on_one_die(service, topology, &listener->cpus))
        return;
    for (size_t i = 0; i < topology->die_count; i++)
        everywhere &= cpus_within(&topology->dies[i].cpus, &listener->cpus);
    exam_note(exam, DOCTOR_ADVICE,
              exam_text("%s: worker %d %s (CPUs %s)", service->name, listener->workers[0].pid,
                        everywhere ? "is not pinned" : "does not keep to one die",
                        cpus_text(&listener->cpus).text),
              exam_text("give each worker a reuseport listener and one die's CPUs (in nginx, "
                        "reuseport and worker_cpu_affinity auto), or use dielbctl run --die N"));
}

static void check_backlog(struct exam *exam, const char *service, const struct listener *listener)
{
    bool full = listener->queue > listener->backlog;

    if (listener->protocol == IPPROTO_TCP && (full || listener->backlog < SMALL_BACKLOG))
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s: a listener on %s has a backlog of %u%s", service,
                            endpoint_text(&listener->bound).text, listener->backlog,
                            full ? ", which is full" : ", which a burst will overflow"),
                  exam_text("raise the server's listen backlog, and net.core.somaxconn with it"));
}

static void check_files(struct exam *exam, const char *service, pid_t pid)
{
    struct rlimit files;

    if (prlimit(pid, RLIMIT_NOFILE, NULL, &files) == 0 && files.rlim_cur <= SMALL_FILE_LIMIT)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("%s: a worker may have only %u open files", service,
                            (unsigned)files.rlim_cur),
                  exam_text("raise LimitNOFILE in its unit, or worker_rlimit_nofile in nginx"));
}

void exam_workers(struct exam *exam, const struct config_service *service,
                  const struct topology *topology, struct listener_list listeners)
{
    for (size_t i = 0; i < listeners.count; i++) {
        const struct listener *listener = &listeners.items[i];

        check_backlog(exam, service->name, listener);
        if (!listener->worker_count) {
            exam_note(exam, DOCTOR_ADVICE,
                      exam_text("%s: the process behind %s is not visible", service->name,
                                endpoint_text(&listener->bound).text),
                      exam_text("run this and dielbd as root, in the server's PID namespace"));
            continue;
        }
        if (listener->stalled)
            exam_note(exam, DOCTOR_FAULT,
                      exam_text("%s: worker %d takes no connections: %s", service->name,
                                listener->workers[0].pid, listener->stall_cause),
                      exam_text("resume or restart it"));
        check_placement(exam, service, topology, listener);
        check_files(exam, service->name, listener->workers[0].pid);
    }
}
