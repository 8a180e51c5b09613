#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "probe/agent.h"

static const struct {
    const char *word;
    enum agent_admin admin;
    enum agent_health health;
} keywords[] = {
    {"ready", .admin = AGENT_READY},   {"drain", .admin = AGENT_DRAIN},
    {"maint", .admin = AGENT_MAINT},   {"up", .health = AGENT_UP},
    {"down", .health = AGENT_DOWN},    {"fail", .health = AGENT_DOWN},
    {"stopped", .health = AGENT_DOWN},
};

/* Agents that print a load figure often give a fraction, which is dropped. */
static bool take_percent(const char *word, struct agent_reply *reply)
{
    char *end;

    if (!isdigit((unsigned char)*word))
        return false;

    unsigned long percent = strtoul(word, &end, 10);
    if (*end == '.')
        end += 1 + strspn(end + 1, "0123456789");
    if (strcmp(end, "%") != 0)
        return false;
    reply->percent = (int)MIN(percent, AGENT_MAX_PERCENT);
    return true;
}

static bool take_word(const char *word, struct agent_reply *reply)
{
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (strcasecmp(word, keywords[i].word) != 0)
            continue;
        if (keywords[i].admin)
            reply->admin = keywords[i].admin;
        else
            reply->health = keywords[i].health;
        return true;
    }
    return take_percent(word, reply);
}

static void take_comment(const char *text, struct agent_reply *reply)
{
    text += strspn(text, " \t");
    for (size_t i = 0; text[i] && i < sizeof(reply->comment) - 1; i++)
        reply->comment[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
}

bool agent_parse(const char *bytes, size_t size, struct agent_reply *reply)
{
    char line[AGENT_LINE_BYTES + 1] = "";
    char *rest = line;
    bool understood = false;

    *reply = (struct agent_reply){.percent = -1};
    memcpy(line, bytes, MIN(size, AGENT_LINE_BYTES));
    line[strcspn(line, "\r\n")] = '\0';

    char *words = strsep(&rest, "#");
    if (rest)
        take_comment(rest, reply);
    else if (strlen(line) == AGENT_LINE_BYTES) /* the word that matters may have been cut off */
        return false;
    while (words)
        understood |= take_word(strsep(&words, " \t,"), reply);
    return understood;
}
