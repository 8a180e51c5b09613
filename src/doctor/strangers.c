/* Listeners in other network namespaces, such as those of containers. */
#include <glob.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "doctor/exam.h"

static const struct table {
    const char *name;
    int protocol;
    unsigned long listening;
} tables[] = {
    {"tcp", IPPROTO_TCP, TCP_LISTEN},
    {"tcp6", IPPROTO_TCP, TCP_LISTEN},
    {"udp", IPPROTO_UDP, TCP_CLOSE},
    {"udp6", IPPROTO_UDP, TCP_CLOSE},
};

static void read_table(int pid, const struct table *table, struct exam_stranger **strangers,
                       size_t *count)
{
    FILE *file = fopen(exam_text("/proc/%d/net/%s", pid, table->name).text, "re");
    char line[256], port[5], state[3];

    if (!file)
        return;
    while (fgets(line, sizeof(line), file)) {
        if (sscanf(line, "%*s %*[0-9A-F]:%4s %*s %2s", port, state) != 2)
            continue;
        if (strtoul(state, NULL, 16) == table->listening)
            *APPEND(*strangers, *count) =
                (struct exam_stranger){table->protocol, pid, (uint16_t)strtoul(port, NULL, 16)};
        else if (table->protocol == IPPROTO_TCP)
            break; /* listeners come first, and connections may be millions */
    }
    fclose(file);
}

static bool is_new(const char *namespace, ino_t **seen, size_t *count)
{
    struct stat status;

    if (stat(namespace, &status) < 0)
        return false;
    for (size_t i = 0; i < *count; i++)
        if ((*seen)[i] == status.st_ino)
            return false;
    *APPEND(*seen, *count) = status.st_ino;
    return true;
}

size_t exam_strangers(struct exam_stranger **strangers)
{
    size_t count = 0, seen_count = 0;
    glob_t paths = {0};
    ino_t *seen = NULL;

    *strangers = NULL;
    is_new("/proc/self/ns/net", &seen, &seen_count);
    glob("/proc/[0-9]*/ns/net", GLOB_NOSORT, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        if (!is_new(paths.gl_pathv[i], &seen, &seen_count))
            continue;
        for (size_t j = 0; j < COUNT_OF(tables); j++)
            read_table(exam_pid_of(paths.gl_pathv[i]), &tables[j], strangers, &count);
    }
    globfree(&paths);
    free(seen);
    return count;
}
