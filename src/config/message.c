#include "config/message.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    QUOTED_BYTES = 72
};

int message_at(const struct reader *reader, unsigned line, const char *format, ...)
{
    struct error what;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what.text, sizeof(what.text), format, arguments);
    va_end(arguments);
    error_set(reader->error, -EINVAL, "%s:%u: %s", reader->file_name, line, what.text);
    return -EINVAL;
}

/* The bytes taken by a C0 or C1 control character at `c`, or 0. */
static int control_size(const unsigned char *c)
{
    if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
        return 2;
    return c[0] < ' ' || c[0] == 0x7f;
}

bool message_has_control(const char *text)
{
    for (; *text; text++)
        if (control_size((const unsigned char *)text))
            return true;
    return false;
}

struct message_text message_quote(const char *text)
{
    const unsigned char *c = (const unsigned char *)text;
    struct message_text out = {"'"};
    size_t length = 1;

    /* A character is up to three bytes longer than its first, and is not cut. */
    for (; *c && length < QUOTED_BYTES + ((*c & 0xc0) == 0x80 ? 3 : 0); c++) {
        int control = control_size(c);

        c += control == 2;
        length += snprintf(out.text + length, 5, control ? "\\x%02x" : "%c", *c);
    }
    snprintf(out.text + length, 5, "%s'", *c ? "..." : "");
    return out;
}

void message_list(struct message_text *list, const char *word)
{
    size_t length = strlen(list->text);

    snprintf(list->text + length, sizeof(list->text) - length, "%s%s", length ? ", " : "", word);
}
