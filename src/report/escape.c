#include "report/escape.h"

#include <locale.h>
#include <stdbool.h>
#include <wchar.h>

struct character {
    size_t size;
    bool valid;
    int width; /* negative if it cannot be printed */
};

/* As UTF-8, whatever locale the program runs in. */
static struct character decode(const char *text, size_t size)
{
    static locale_t utf8;
    struct character character = {.size = 1, .width = -1};
    mbstate_t state = {0};
    locale_t previous;
    wchar_t wide;

    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    previous = uselocale(utf8);
    size = mbrtowc(&wide, text, size, &state);
    if (size >= 1 && size <= 4 && wide <= 0x10ffff)
        character = (struct character){size, true, wcwidth(wide)};
    uselocale(previous);
    return character;
}

static bool is_plain(char c)
{
    return c >= ' ' && c < 0x7f;
}

static void add_hex(struct buffer *out, const char *prefix, unsigned char byte)
{
    static const char digits[] = "0123456789abcdef";

    buffer_text(out, prefix);
    buffer_add(out, (char[]){digits[byte >> 4], digits[byte & 15]}, 2);
}

/* JSON and Prometheus agree, except on how to write a control character. */
static size_t quote_character(struct buffer *out, const char *text, const char *control_prefix)
{
    struct character character = decode(text, strnlen(text, 4));

    if (*text == '"' || *text == '\\')
        buffer_add(out, (char[]){'\\', *text}, 2);
    else if (*text == '\n')
        buffer_text(out, "\\n");
    else if (!character.valid)
        buffer_text(out, "\uFFFD");
    else if (character.size == 1)
        add_hex(out, control_prefix, *text);
    else
        buffer_add(out, text, character.size);
    return character.size;
}

static void quote(struct buffer *out, const char *text, const char *control_prefix)
{
    buffer_text(out, "\"");
    while (*text) {
        const char *start = text;

        while (is_plain(*text) && *text != '"' && *text != '\\')
            text++;
        buffer_add(out, start, text - start);
        if (*text)
            text += quote_character(out, text, control_prefix);
    }
    buffer_text(out, "\"");
}

void escape_json(struct buffer *out, const char *text)
{
    quote(out, text, "\\u00");
}

void escape_label(struct buffer *out, const char *text)
{
    quote(out, text, "\\\\x");
}

size_t escape_terminal(struct buffer *out, const char *text, size_t size)
{
    const char *end = text + size;
    size_t width = 0;

    while (text < end) {
        struct character character = {0};

        while (text + character.size < end && is_plain(text[character.size]))
            character.width = (int)++character.size;
        if (character.size == 0)
            character = decode(text, end - text);
        if (character.width < 0) {
            add_hex(out, "\\x", *text++);
            width += 4;
        } else {
            buffer_add(out, text, character.size);
            text += character.size;
            width += character.width;
        }
    }
    return width;
}
