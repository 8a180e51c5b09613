#include "host/kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/files.h"

struct host_kernel host_kernel(void)
{
    struct host_kernel kernel = {0};
    struct utsname names = {0};
    char *end;

    uname(&names);
    snprintf(kernel.release, sizeof(kernel.release), "%s", names.release);
    kernel.major = (unsigned)strtoul(kernel.release, &end, 10);
    if (*end == '.')
        kernel.minor = (unsigned)strtoul(end + 1, NULL, 10);
    return kernel;
}

bool host_kernel_at_least(unsigned major, unsigned minor)
{
    struct host_kernel kernel = host_kernel();

    return kernel.major > major || (kernel.major == major && kernel.minor >= minor);
}

bool host_sysctl(const char *name, long *values, size_t count)
{
    char path[256], line[256];

    snprintf(path, sizeof(path), "/proc/sys/%s", name);
    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '/';

    if (files_read(path, line, sizeof(line)) <= 0)
        return false;
    char *next = line;
    for (size_t i = 0; i < count; i++) {
        char *start = next;

        values[i] = strtol(start, &next, 10);
        if (next == start)
            return false;
    }
    return true;
}
