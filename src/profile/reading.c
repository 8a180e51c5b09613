#include "profile/reading.h"

static void add_bytes(int64_t *sum, const json_t *die, const char *key)
{
    const json_t *bytes = json_object_get(die, key);

    if (json_is_integer(bytes))
        *sum = (*sum == PROFILE_MISSING ? 0 : *sum) + json_integer_value(bytes);
}

void profile_take_bytes(const struct topology *topology, const json_t *status,
                        struct profile_reading *readings)
{
    const json_t *service, *die;
    size_t i, j;

    for (i = 0; i < topology->die_count; i++)
        readings[i].bytes_in = readings[i].bytes_out = PROFILE_MISSING;
    json_array_foreach(json_object_get(status, "services"), i, service) {
        json_array_foreach(json_object_get(service, "dies"), j, die) {
            /* Only the dies of local services have CPUs. */
            const char *list = json_string_value(json_object_get(die, "cpus"));
            cpu_set_t cpus;
            const struct topology_die *home =
                list && cpus_parse(list, &cpus) ? topology_die_of(topology, &cpus) : NULL;

            if (!home)
                continue;
            add_bytes(&readings[home->index].bytes_in, die, "bytes_in_total");
            add_bytes(&readings[home->index].bytes_out, die, "bytes_out_total");
        }
    }
}

/* A total that fell has lost a part, as when a reload removes a service. */
static int64_t growth(int64_t before, int64_t after)
{
    return before == PROFILE_MISSING || after < before ? PROFILE_MISSING : after - before;
}

static json_t *count(int64_t value)
{
    return value == PROFILE_MISSING ? json_null() : json_integer(value);
}

static json_t *ratio(int64_t part, int64_t whole, double scale)
{
    return part < 0 || whole <= 0 ? json_null() : json_real(scale * (double)part / (double)whole);
}

json_t *profile_interval(unsigned die, const struct profile_reading *before,
                         const struct profile_reading *after)
{
    int64_t busy_ms = growth(before->busy_ms, after->busy_ms);
    int64_t in = growth(before->bytes_in, after->bytes_in);
    int64_t out = growth(before->bytes_out, after->bytes_out);
    int64_t bytes = in < 0 || out < 0 ? PROFILE_MISSING : in + out;
    int64_t events[PROFILE_EVENTS];
    json_t *per_byte = json_pack("{s:o}", "cpu_ns", ratio(busy_ms, bytes, 1e6));
    json_t *row =
        json_pack("{s:i, s:o, s:o, s:o, s:o, s:o}", "index", die, "cpu_ms", count(busy_ms),
                  "cpu_use", ratio(busy_ms, growth(before->total_ms, after->total_ms), 1),
                  "bytes_in", count(in), "bytes_out", count(out), "bytes", count(bytes));

    for (int event = 0; event < PROFILE_EVENTS; event++) {
        events[event] = growth(before->events[event], after->events[event]);
        json_object_set_new(row, profile_event_name(event), count(events[event]));
        json_object_set_new(per_byte, profile_event_name(event), ratio(events[event], bytes, 1));
    }
    json_object_set_new(row, "instructions_per_cycle",
                        ratio(events[PROFILE_INSTRUCTIONS], events[PROFILE_CYCLES], 1));
    json_object_set_new(row, "per_byte", per_byte);
    return row;
}
