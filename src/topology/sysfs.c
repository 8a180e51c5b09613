#include "topology/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

/* A mask is hexadecimal words with commas between them, the highest first. */
enum {
    WORD_BITS = 32
};

struct sysfs_path sysfs_path(const char *format, ...)
{
    struct sysfs_path path;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path.text, sizeof(path.text), format, arguments);
    va_end(arguments);
    return path;
}

int sysfs_read(const char *path, struct sysfs_line *line)
{
    ssize_t length = files_read(path, line->text, sizeof(line->text));

    line->text[strcspn(line->text, "\n")] = '\0';
    return length < 0 ? (int)length : 0;
}

int sysfs_read_mask(const char *path, cpu_set_t *cpus)
{
    struct sysfs_line line;
    int result = sysfs_read(path, &line);

    CPU_ZERO(cpus);
    for (int base = 0; !result; base += WORD_BITS) {
        char *comma = strrchr(line.text, ',');
        unsigned long word = strtoul(comma ? comma + 1 : line.text, NULL, 16);

        for (int bit = 0; bit < WORD_BITS; bit++) {
            if (word >> bit & 1)
                CPU_SET(base + bit, cpus);
        }
        if (!comma)
            break;
        *comma = '\0';
    }
    return result;
}

int sysfs_write_mask(const char *path, const cpu_set_t *cpus)
{
    struct sysfs_line line;
    int length = 0;

    for (int base = CPU_SETSIZE - WORD_BITS; base >= 0; base -= WORD_BITS) {
        unsigned word = 0;

        for (int bit = 0; bit < WORD_BITS; bit++)
            word |= (unsigned)CPU_ISSET(base + bit, cpus) << bit;
        if (word || length || !base)
            length += snprintf(line.text + length, sizeof(line.text) - length, "%08x%c", word,
                               base ? ',' : '\n');
    }

    int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = write(fd, line.text, length) < 0 ? -errno : 0;
    close(fd);
    return result;
}
