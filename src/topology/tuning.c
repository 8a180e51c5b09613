#include "topology/tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "topology/sysfs.h"

struct value {
    char *path; /* below the root */
    cpu_set_t cpus;
};

/* The values from before the first change, a line of "PATH CPUS" each. Locked while open. */
struct record {
    struct sysfs_path path;
    FILE *file;
    struct value *values;
    size_t count;
};

static struct sysfs_path path_of(const struct plan_setting *setting)
{
    if (setting->kind == PLAN_IRQ)
        return sysfs_path("/proc/irq/%u/smp_affinity", setting->irq);
    return sysfs_path("/sys/class/net/%s/queues/tx-%u/xps_cpus", setting->nic->place.name,
                      setting->queue);
}

static int read_value(const char *root, const char *path, cpu_set_t *cpus, struct error *error)
{
    int result = sysfs_read_mask(sysfs_path("%s%s", root, path).text, cpus);

    return result ? error_system(error, result, "cannot read %s", path) : 0;
}

static int write_value(const char *root, const char *path, const cpu_set_t *cpus, unsigned *changed,
                       struct error *error)
{
    int result = sysfs_write_mask(sysfs_path("%s%s", root, path).text, cpus);

    if (result)
        return error_system(error, result, "cannot set %s to CPUs %s", path, cpus_text(cpus).text);
    ++*changed;
    return 0;
}

int tuning_read(const char *root, const struct plan_setting *setting, cpu_set_t *cpus,
                struct error *error)
{
    return read_value(root, path_of(setting).text, cpus, error);
}

static int record_load(struct record *record, struct error *error)
{
    char *line = NULL;
    size_t size = 0;
    int result = 0;

    while (!result && getline(&line, &size, record->file) > 0) {
        struct value *value = APPEND(record->values, record->count);
        const char *space = strchr(line, ' ');

        line[strcspn(line, " ")] = '\0';
        value->path = memory_string(line);
        if (!space || !cpus_parse(space + 1, &value->cpus))
            result = error_set(error, -EINVAL, "%s:%zu: damaged; remove the file to go on",
                               record->path.text, record->count);
    }
    free(line);
    return result;
}

/* Under /run, since the values mean nothing after a boot; per namespace, as device names are. */
static int record_open(const char *root, struct record *record, struct error *error)
{
    struct stat namespace = {0};

    stat(sysfs_path("%s/proc/self/ns/net", root).text, &namespace);
    *record = (struct record){
        .path = sysfs_path("%s/run/dielb-tune.%lu", root, (unsigned long)namespace.st_ino)};
    int fd = open(record->path.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    record->file = fd < 0 ? NULL : fdopen(fd, "a+");
    if (!record->file || flock(fd, LOCK_EX))
        return error_system(error, -errno, "cannot open %s, which takes root", record->path.text);
    return record_load(record, error);
}

static void record_close(struct record *record)
{
    for (size_t i = 0; i < record->count; i++)
        free(record->values[i].path);
    free(record->values);
    if (record->file)
        fclose(record->file);
}

static int record_add(struct record *record, const char *path, const cpu_set_t *cpus,
                      struct error *error)
{
    for (size_t i = 0; i < record->count; i++) {
        if (!strcmp(record->values[i].path, path))
            return 0;
    }
    if (fprintf(record->file, "%s %s\n", path, cpus_text(cpus).text) < 0 || fflush(record->file))
        return error_system(error, -errno, "cannot write %s", record->path.text);
    return 0;
}

static int apply(const char *root, struct record *record, const struct plan_setting *setting,
                 unsigned *changed, struct error *error)
{
    struct sysfs_path path = path_of(setting);
    cpu_set_t now;
    int result = read_value(root, path.text, &now, error);

    if (result || CPU_EQUAL(&now, &setting->cpus))
        return result;
    result = record_add(record, path.text, &now, error);
    return result ? result : write_value(root, path.text, &setting->cpus, changed, error);
}

static int restore(const char *root, const struct value *value, unsigned *changed,
                   struct error *error)
{
    cpu_set_t now;
    int result = read_value(root, value->path, &now, error);

    if (result == -ENOENT) /* the queue is gone */
        return 0;
    if (result || CPU_EQUAL(&now, &value->cpus))
        return result;
    return write_value(root, value->path, &value->cpus, changed, error);
}

int tuning_apply(const char *root, const struct plan *plan, unsigned *changed, struct error *error)
{
    struct record record;
    struct error later;
    int result = record_open(root, &record, error);
    size_t count = result ? 0 : plan->count;

    *changed = 0;
    for (size_t i = 0; i < count; i++) {
        int failure = apply(root, &record, &plan->settings[i], changed, result ? &later : error);

        result = result ? result : failure;
    }
    record_close(&record);
    return result;
}

int tuning_revert(const char *root, unsigned *changed, struct error *error)
{
    struct record record;
    struct error later;
    int result = record_open(root, &record, error);
    size_t count = result ? 0 : record.count;

    *changed = 0;
    for (size_t i = 0; i < count; i++) {
        int failure = restore(root, &record.values[i], changed, result ? &later : error);

        result = result ? result : failure;
    }
    /* Emptied, not removed: another process may be waiting for the lock on this file. */
    if (!result && ftruncate(fileno(record.file), 0))
        result = error_system(error, -errno, "cannot empty %s", record.path.text);
    record_close(&record);
    return result;
}
