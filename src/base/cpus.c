#include "base/cpus.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool take_cpu(const char **text, unsigned long *cpu)
{
    char *end;

    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    *cpu = strtoul(*text, &end, 10);
    *text = end + strspn(end, " \n");
    return *cpu < CPU_SETSIZE;
}

bool cpus_parse(const char *text, cpu_set_t *cpus)
{
    CPU_ZERO(cpus);
    if (!text[strspn(text, " \n")])
        return true;
    for (;; text++) {
        unsigned long first;

        if (!take_cpu(&text, &first))
            return false;
        unsigned long last = first;
        if (*text == '-') {
            text++;
            if (!take_cpu(&text, &last) || last < first)
                return false;
        }
        for (unsigned long cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, cpus);
        if (*text != ',')
            return !*text;
    }
}

struct cpus_text cpus_text(const cpu_set_t *cpus)
{
    struct cpus_text out = {""};
    size_t length = 0;

    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        int first = cpu;

        if (!CPU_ISSET(cpu, cpus))
            continue;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        length += snprintf(out.text + length, sizeof(out.text) - length, "%s%d", length ? "," : "",
                           first);
        if (cpu > first)
            length += snprintf(out.text + length, sizeof(out.text) - length, "-%d", cpu);
    }
    return out;
}

bool cpus_within(const cpu_set_t *inner, const cpu_set_t *outer)
{
    cpu_set_t common;

    CPU_AND(&common, inner, outer);
    return CPU_EQUAL(&common, inner);
}
