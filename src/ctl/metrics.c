#include "ctl/command.h"

const struct command command_metrics = {
    .name = "metrics",
    .summary = "print the counters for Prometheus, as /metrics does",
    .details = "With --json the same numbers come in the form of 'dielbctl status --json'.\n",
    .examples = "dielbctl metrics | grep dropped\n",
    .json = true,
    .run = command_relay_plain,
};
