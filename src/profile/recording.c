#include "profile/recording.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"

/* Rewrites "FUNCTION (/FOLDER/FILE)" as "FUNCTION (FILE)", in characters that are safe to print. */
static void tidy(char *function)
{
    char *folder = strstr(function, " (/");

    function[strcspn(function, "\n")] = '\0';
    if (folder) {
        const char *file = strrchr(folder, '/') + 1;

        memmove(folder + 2, file, strlen(file) + 1);
    }
    for (char *c = function; *c; c++) {
        if (!isprint((unsigned char)*c))
            *c = '?';
    }
}

/* A line is "PERIOD EVENT: ADDRESS FUNCTION (FILE)". */
static int add_sample(const char *name, char *line, struct recording *recording,
                      struct error *error)
{
    char *rest;
    long long period = strtoll(line, &rest, 10);
    char *event = rest + strspn(rest, " "), *event_end = strstr(event, ": ");

    if (rest == line || !event_end)
        return error_set(error, -EINVAL, "%s: perf printed a line that is no sample", name);
    *event_end = '\0';
    char *function = event_end + 1 + strspn(event_end + 1, " ");
    function += strcspn(function, " ");
    function += strspn(function, " ");
    tidy(event);
    tidy(function);
    if (!recording->event)
        recording->event = memory_string(event);
    if (strcmp(event, recording->event) != 0)
        return error_set(error, -EINVAL, "%s holds both %s and %s; record one event, with -e", name,
                         recording->event, event);
    json_int_t so_far = json_integer_value(json_object_get(recording->costs, function));
    json_object_set_new(recording->costs, function, json_integer(so_far + period));
    recording->total += (double)period;
    return 0;
}

int recording_parse(const char *name, FILE *samples, struct recording *recording,
                    struct error *error)
{
    char *line = NULL;
    size_t size = 0;
    int result = 0;

    recording->costs = json_object();
    while (!result && getline(&line, &size, samples) > 0)
        result = add_sample(name, line, recording, error);
    free(line);
    if (!result && recording->total <= 0)
        return error_set(error, -ENODATA, "%s holds no samples", name);
    return result;
}

static int start_perf(const char *path, int output, pid_t *pid)
{
    char *argv[] = {
        "perf",       "script", "--hide-call-graph", "--fields=period,event,ip,sym,dso", "--input",
        (char *)path, NULL};
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    int result = -posix_spawnp(pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

int recording_load(const char *path, struct recording *recording, struct error *error)
{
    int ends[2], status = 0;
    pid_t pid;

    if (access(path, R_OK) || pipe2(ends, O_CLOEXEC))
        return error_system(error, -errno, "%s", path);
    int result = start_perf(path, ends[1], &pid);
    close(ends[1]);
    FILE *samples = result ? NULL : fdopen(ends[0], "r");
    if (!samples) {
        close(ends[0]);
        return error_system(error, result ? result : -ENOMEM, "cannot run perf (from linux-perf)");
    }
    result = recording_parse(path, samples, recording, error);
    fclose(samples);
    waitpid(pid, &status, 0);
    /* After a bad sample perf fails only because nobody reads on. */
    if (status && result != -EINVAL)
        return error_set(error, -EIO, "perf cannot read %s", path);
    return result;
}

void recording_free(struct recording *recording)
{
    free(recording->event);
    json_decref(recording->costs);
}

static int by_gain(const void *left, const void *right)
{
    const struct recording_gain *a = left, *b = right;

    if (a->gain != b->gain)
        return a->gain > b->gain ? -1 : 1;
    return strcmp(a->function, b->function);
}

int recording_compare(const struct recording *one, const struct recording *many,
                      struct recording_gain **gains, size_t *count, struct error *error)
{
    const char *function;
    json_t *cost;

    if (strcmp(one->event, many->event) != 0)
        return error_set(error, -EINVAL, "one recording counts %s and the other %s; use one event",
                         one->event, many->event);
    *gains = NEW_ARRAY(struct recording_gain, json_object_size(many->costs));
    *count = 0;
    json_object_foreach(many->costs, function, cost) {
        struct recording_gain *row = &(*gains)[(*count)++];

        row->function = function;
        row->one_cost = json_number_value(json_object_get(one->costs, function)) / one->bytes;
        row->many_cost = json_number_value(cost) / many->bytes;
        row->share = json_number_value(cost) / many->total;
        /* (many - one) / many x share, with the function's own cost cancelled out. */
        row->gain = (row->many_cost - row->one_cost) / (many->total / many->bytes);
    }
    qsort(*gains, *count, sizeof(**gains), by_gain);
    return 0;
}
