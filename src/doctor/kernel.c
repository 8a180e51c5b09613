/* The kernel's features, and the privileges to use them. */
#include <bpf/libbpf.h>
#include <unistd.h>

#include "base/memory.h"
#include "doctor/exam.h"
#include "host/kernel.h"
#include "host/privilege.h"

static const struct feature {
    const char *name, *options;
    unsigned modes;
    enum bpf_prog_type program;
    enum bpf_map_type map;
} features[] = {
    {"XDP programs", "CONFIG_BPF_SYSCALL", MODES_ALL, .program = BPF_PROG_TYPE_XDP},
    {"tc programs", "CONFIG_NET_CLS_BPF", MODES_ALL, .program = BPF_PROG_TYPE_SCHED_CLS},
    {"BPF ring buffers", "CONFIG_BPF_SYSCALL", MODES_ALL, .map = BPF_MAP_TYPE_RINGBUF},
    {"sk_lookup programs", "CONFIG_INET", MODES_LOCAL, .program = BPF_PROG_TYPE_SK_LOOKUP},
    {"CPU maps", "CONFIG_BPF_SYSCALL", MODES_LOCAL, .map = BPF_MAP_TYPE_CPUMAP},
    {"socket maps", "CONFIG_INET", MODES_LOCAL, .map = BPF_MAP_TYPE_SOCKMAP},
};

static void check_features(struct exam *exam)
{
    for (const struct feature *feature = features; feature < features + COUNT_OF(features);
         feature++) {
        if (!(feature->modes & exam->modes))
            continue;
        if ((feature->program ? libbpf_probe_bpf_prog_type(feature->program, NULL)
                              : libbpf_probe_bpf_map_type(feature->map, NULL)) == 1)
            continue;
        exam_note(exam,
                  feature->modes == MODES_ALL ? DOCTOR_FAULT : exam_fault_in(exam, MODES_LOCAL),
                  exam_text("the kernel refuses %s", feature->name),
                  exam_text("use a kernel with %s, outside any sandbox that denies bpf(2)",
                            feature->options));
    }
}

void exam_kernel(struct exam *exam)
{
    struct host_kernel kernel = host_kernel();
    size_t before = exam->report->count;
    long jit;

    if (!host_kernel_at_least(6, 1))
        exam_note(exam, DOCTOR_FAULT, exam_text("Linux %s is too old", kernel.release),
                  exam_text("boot Linux 6.1 or later"));
    if (host_sysctl("net.core.bpf_jit_enable", &jit, 1) && !jit)
        exam_note(exam, DOCTOR_FAULT, exam_text("the BPF compiler is off"),
                  exam_text("sysctl -w net.core.bpf_jit_enable=1"));
    if (host_missing_capabilities(HOST_TO_LOAD))
        exam_note(exam, DOCTOR_SKIPPED,
                  exam_text("Linux %s; trying its BPF features takes root", kernel.release),
                  NO_REMEDY);
    else
        check_features(exam);
    if (exam->report->count == before)
        exam_note(exam, DOCTOR_OK,
                  exam_text("Linux %s has the BPF program and map types", kernel.release),
                  NO_REMEDY);
}

static void check_capabilities(struct exam *exam, uint64_t wanted, enum doctor_level level,
                               const char *purpose)
{
    uint64_t missing = host_missing_capabilities(wanted);

    if (missing)
        exam_note(exam, level,
                  exam_text("root lacks %s here, which dielbd needs to %s",
                            host_capabilities_text(missing).text, purpose),
                  exam_text("grant what is missing to the container or unit"));
}

void exam_privileges(struct exam *exam)
{
    bool local = exam->modes & MODES_LOCAL;
    uint64_t missing =
        host_missing_capabilities(HOST_TO_LOAD | (local ? HOST_TO_FIND_LISTENERS : 0));
    long scope;

    /* That an operator asks as an ordinary user says nothing against the host. */
    if (geteuid() != 0 && missing) {
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("this user lacks %s: it can't start dielbd, and some checks see less",
                            host_capabilities_text(missing).text),
                  exam_text("run as root"));
    } else {
        check_capabilities(exam, HOST_TO_LOAD, DOCTOR_FAULT, "load its programs");
        check_capabilities(exam, HOST_CAPABILITY(CAP_SYS_ADMIN), DOCTOR_ADVICE,
                           "mount a BPF file system, unless its pin folder is on one");
        check_capabilities(exam, local ? HOST_TO_FIND_LISTENERS : 0,
                           exam_fault_in(exam, MODES_LOCAL), "find listeners in local mode");
    }
    if (local && host_sysctl("kernel.yama.ptrace_scope", &scope, 1) && scope == 3)
        exam_note(exam, exam_fault_in(exam, MODES_LOCAL),
                  exam_text("kernel.yama.ptrace_scope is 3, so local mode can't reach listeners"),
                  exam_text("set it to 2 or less in /etc/sysctl.d, and reboot"));
}
