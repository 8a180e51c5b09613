#include "doctor/doctor.h"
#include "ctl/command.h"

static int run(const struct invocation *invocation)
{
    struct doctor_report report = {0};

    doctor_examine(command_option(invocation, "config"), invocation->daemon.path, &report);
    if (invocation->json)
        command_print_json(doctor_report_json(&report));
    else
        doctor_report_print(&report, stdout);

    size_t faults = doctor_report_count(&report, DOCTOR_FAULT);
    doctor_report_free(&report);
    return faults ? EXIT_FAILED : EXIT_DONE;
}

const struct command command_doctor = {
    .name = "doctor",
    .usage = "[--config FILE]",
    .summary = "check the host and the file, and say how to mend them",
    .details = "Changes nothing, and needs no daemon. Some checks need root.\n"
               "Exits with 1 on a fault, and with 0 if there is only advice.\n",
    .examples = "dielbctl doctor\n"
                "dielbctl doctor --config new.yaml\n",
    .options = {{"config", "FILE", "the file to check; default: the daemon's"}},
    .json = true,
    .run = run,
};
