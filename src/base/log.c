#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    WINDOW_MS = 5000,
    LINES_PER_WINDOW = 500
};

static struct {
    uint64_t window_start_ms;
    unsigned lines, held_back;
} rate;

static int writing_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[48];

    if (!stream || fstat(STDERR_FILENO, &status) != 0)
        return 0;
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

static void write_line(int priority, const char *text)
{
    char line[4096];
    size_t length = 0;

    if (writing_to_journal())
        length = snprintf(line, sizeof(line), "<%d>", priority);
    for (const unsigned char *c = (const unsigned char *)text; *c && length + 6 < sizeof(line); c++)
        length += snprintf(line + length, 5, *c < ' ' || *c == 0x7f ? "\\x%02x" : "%c", *c);
    line[length++] = '\n';
    fwrite(line, 1, length, stderr);
}

void log_flush(void)
{
    char text[64];

    if (rate.held_back) {
        snprintf(text, sizeof(text), "%u more lines were not logged", rate.held_back);
        write_line(LOG_WARNING, text);
    }
    rate.window_start_ms = clock_ms();
    rate.lines = rate.held_back = 0;
}

void log_line(int priority, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    if (clock_ms() - rate.window_start_ms >= WINDOW_MS)
        log_flush();
    /* Errors are rare and come from what an operator did, so a storm must not hide them. */
    if (rate.lines >= (priority == LOG_ERR ? 2 : 1) * LINES_PER_WINDOW) {
        rate.held_back++;
        return;
    }
    rate.lines++;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    write_line(priority, text);
}
