#include "dataplane/counters.h"

#include <string.h>

uint32_t counters_accounts(const struct mapping *counters)
{
    return counters->value_size / ACCOUNT_COUNTERS_SIZE;
}

static void *counter_at(const struct mapping *counters, uint32_t set, enum counter_part part,
                        uint32_t account)
{
    return (char *)counters->memory + (size_t)set * counters->value_size +
           counter_offset(counters_accounts(counters), part, account);
}

/* A later account is in the larger map of a prepared change, which is empty. */
static uint32_t sets_with(const struct mapping *counters, uint32_t account)
{
    return account < counters_accounts(counters) ? counters->entries : 0;
}

void counters_sum(const struct mapping *counters, enum counter_part part, uint32_t account,
                  void *sum)
{
    uint64_t total[sizeof(union counter_row) / sizeof(uint64_t)] = {0};

    for (uint32_t set = 0; set < sets_with(counters, account); set++) {
        const uint64_t *words = counter_at(counters, set, part, account);

        for (size_t i = 0; i < counter_size(part) / sizeof(*words); i++)
            total[i] += words[i];
    }
    memcpy(sum, total, counter_size(part));
}

void counters_clear(const struct mapping *counters, uint32_t account)
{
    for (uint32_t set = 0; set < sets_with(counters, account); set++) {
        for (int part = 0; part < COUNTER_PARTS; part++)
            memset(counter_at(counters, set, part, account), 0, counter_size(part));
    }
}

void counters_carry(const struct mapping *from, const struct mapping *to)
{
    for (uint32_t id = 0; to->memory != from->memory && id < counters_accounts(from); id++) {
        for (int part = 0; part < COUNTER_PARTS; part++)
            counters_sum(from, part, id, counter_at(to, to->entries - 1, part, id));
    }
}
