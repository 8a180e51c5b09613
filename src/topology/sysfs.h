/* Small files under /sys and /proc. */
#pragma once

#include <limits.h>

#include "base/cpus.h"

struct sysfs_path {
    char text[PATH_MAX];
};

struct sysfs_line {
    char text[512];
};

struct sysfs_path sysfs_path(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The first line, without its newline. All of these return 0 or a negative errno. */
int sysfs_read(const char *path, struct sysfs_line *line);
int sysfs_read_mask(const char *path, cpu_set_t *cpus);
int sysfs_write_mask(const char *path, const cpu_set_t *cpus);
