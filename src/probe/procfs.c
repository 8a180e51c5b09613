#include "probe/procfs.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

enum {
    FIELDS_FROM_STATE_TO_START = 19
};

#define FORMAT_PATH(path, format)                         \
    do {                                                  \
        va_list arguments;                                \
        va_start(arguments, format);                      \
        vsnprintf(path, sizeof(path), format, arguments); \
        va_end(arguments);                                \
    } while (0)

FILE *procfs_open(const char *format, ...)
{
    char path[PATH_MAX];

    FORMAT_PATH(path, format);
    return fopen(path, "re");
}

DIR *procfs_list(const char *format, ...)
{
    char path[PATH_MAX];

    FORMAT_PATH(path, format);
    return opendir(path);
}

bool procfs_read(char *text, size_t size, const char *format, ...)
{
    char path[PATH_MAX];

    FORMAT_PATH(path, format);
    return files_read(path, text, size) > 0;
}

bool procfs_next(DIR **list, int *number)
{
    if (!*list)
        return false;
    for (const struct dirent *entry; (entry = readdir(*list));) {
        if (isdigit((unsigned char)entry->d_name[0])) {
            *number = (int)strtol(entry->d_name, NULL, 10);
            return true;
        }
    }
    closedir(*list);
    *list = NULL;
    return false;
}

bool procfs_number(const char *text, const char *key, int base, uint64_t *value)
{
    const char *start = strstr(text, key);
    char *end;

    if (!start)
        return false;
    start += strlen(key);
    *value = strtoull(start, &end, base);
    return end != start;
}

struct procfs_descriptor procfs_descriptor(pid_t pid, int fd)
{
    struct procfs_descriptor descriptor = {0};
    char path[48];
    char link[48] = "";

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
    if (readlink(path, link, sizeof(link) - 1) < 0 || link[0] == '/')
        return descriptor;
    procfs_number(link, "socket:[", 10, &descriptor.socket_inode);
    descriptor.is_epoll = strcmp(link, "anon_inode:[eventpoll]") == 0;
    return descriptor;
}

struct procfs_thread procfs_thread(pid_t pid, pid_t tid)
{
    struct procfs_thread thread = {0};
    char text[512];

    if (!procfs_read(text, sizeof(text), "/proc/%d/task/%d/stat", pid, tid))
        return thread;

    const char *field = strrchr(text, ')'); /* the name before it may hold anything */
    if (!field || !field[1])
        return thread;
    field += 2;
    thread.state = *field;
    for (int i = 0; field && i < FIELDS_FROM_STATE_TO_START; i++)
        field = strchr(field + 1, ' ');
    if (field)
        thread.started_ms = strtoull(field, NULL, 10) * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return thread;
}
