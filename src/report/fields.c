#include "report/fields.h"

#include <netinet/in.h>

#include "base/memory.h"

/* clang-format off */
/* X(JSON key, metric, unit, value, help) */
#define SNAPSHOT_FIELDS(X) \
    X(flows, flows, COUNT, it->flows, "Connections in the flow table.") \
    X(flows_limit, flows_limit, COUNT, it->flows_limit, "Connections that the table holds.") \
    X(resizing, flows_resizing, FLAG, it->resizing, \
      "Whether flows remain in a table of the previous size.") \
    X(last_reload_successful, last_reload_successful, FLAG, it->last_reload_successful, \
      "Whether the last reload applied the file.")

#define PORT_FIELDS(X) \
    X(attached, port_attached, FLAG, it->attached, "Whether the port carries the programs.") \
    X(native, port_native, FLAG, it->native, "Whether XDP runs in the port's driver.")

#define SERVICE_FIELDS(X) \
    X(ready, service_ready, FLAG, it->ready, "Whether the service can be served.") \
    X(bypassed, service_bypassed, FLAG, it->bypassed, \
      "Whether an operator has left new connections to the kernel.") \
    X(steering, service_steering, FLAG, it->mode == MODE_LOCAL ? it->steering : FIELD_ABSENT, \
      "Whether packets are moved to their die's CPUs, in local mode.") \
    X(needs_attention, service_needs_attention, FLAG, *it->note != 0, \
      "Whether dielbctl status has a note on something to mend.")

#define DIE_FIELDS(X) \
    X(healthy, die_up, FLAG, it->healthy, "Whether the die is healthy, draining or not.") \
    X(draining, die_draining, FLAG, it->state == DIE_DRAINING || (it->by_hand & BY_HAND_DRAIN), \
      "Whether the die is being drained.") \
    X(removed, die_removed, FLAG, it->removed, \
      "Whether the die has left the file and is finishing its connections.") \
    X(weight, die_weight, COUNT, it->weight, "The die's capacity relative to the others.") \
    X(pending, die_pending_requests, COUNT, it->pending, "Connections waiting for an answer.") \
    X(connections, die_connections, COUNT, it->connections, "Open connections.") \
    X(connections_total, die_connections_total, COUNT, it->connections_total, \
      "Connections placed on the die.") \
    X(requests_total, die_requests_total, COUNT, it->requests_total, "Requests seen.") \
    X(resets_total, die_resets_total, COUNT, it->resets_total, \
      "Connections that the die reset or closed while they waited for it.") \
    X(packets_in_total, die_received_packets_total, COUNT, it->packets_in_total, \
      "Packets from clients.") \
    X(bytes_in_total, die_received_bytes_total, COUNT, it->bytes_in_total, "Bytes from clients.") \
    X(packets_out_total, die_sent_packets_total, COUNT, it->packets_out_total, \
      "Packets to clients, where replies pass through.") \
    X(bytes_out_total, die_sent_bytes_total, COUNT, it->bytes_out_total, \
      "Bytes to clients, where replies pass through.") \
    X(checks_passed_total, die_checks_passed_total, COUNT, it->checks_passed_total, \
      "Health checks that passed.") \
    X(checks_failed_total, die_checks_failed_total, COUNT, it->checks_failed_total, \
      "Health checks that failed.") \
    X(cpu_use, die_cpu_use_ratio, THOUSANDTHS, local(it, thousandths(it->local.cpu_use)), \
      "The busy share of the die's CPUs.") \
    X(listeners, die_listeners, COUNT, local(it, it->local.listeners), \
      "Listening sockets that belong to the die.") \
    X(accept_queue, die_accept_queue_connections, COUNT, local(it, it->local.accept_queue), \
      "Connections that the server has not yet accepted.") \
    X(local_pages_total, die_local_pages_total, COUNT, local(it, it->local.local_pages_total), \
      "Pages of the die's memory nodes allocated by their own CPUs.") \
    X(remote_pages_total, die_remote_pages_total, COUNT, local(it, it->local.remote_pages_total), \
      "Pages of the die's memory nodes allocated by other CPUs.")

#define TARGET_FIELDS(X) \
    X(healthy, target_up, FLAG, it->healthy, "Whether the target passes its health check.")
/* clang-format on */

static int64_t thousandths(double ratio)
{
    return ratio >= 0 ? (int64_t)(ratio * 1000 + 0.5) : -1;
}

static uint64_t local(const struct snapshot_die *die, int64_t reading)
{
    return die->local.cpus && reading >= 0 ? (uint64_t)reading : FIELD_ABSENT;
}

#define AS_FIELD(key, metric, unit, value, help) \
    {#key, sizeof(#key) - 1, "dielb_" #metric, FIELD_##unit, help},
#define AS_READING(key, metric, unit, value, help) *values++ = (value);
#define DEFINE_FIELDS(name, type, LIST)                                       \
    static const struct field name##_items[] = {LIST(AS_FIELD)};              \
    _Static_assert(COUNT_OF(name##_items) <= FIELDS_MAX, "raise FIELDS_MAX"); \
    static void read_##name(const void *object, uint64_t *values)             \
    {                                                                         \
        const struct type *it = object;                                       \
        LIST(AS_READING)                                                      \
    }                                                                         \
    const struct fields fields_##name = {name##_items, COUNT_OF(name##_items), read_##name}

DEFINE_FIELDS(snapshot, snapshot, SNAPSHOT_FIELDS);
DEFINE_FIELDS(port, snapshot_port, PORT_FIELDS);
DEFINE_FIELDS(service, snapshot_service, SERVICE_FIELDS);
DEFINE_FIELDS(die, snapshot_die, DIE_FIELDS);
DEFINE_FIELDS(target, snapshot_target, TARGET_FIELDS);

#define AS_MEANING(id, name, meaning) meaning,
#define DEFINE_REASONS(name, LIST)                                             \
    static const char *const name##_names[] = {LIST(DIELB_AS_NAME)};           \
    static const char *const name##_meanings[] = {LIST(AS_MEANING)};           \
    const struct field_reasons fields_##name = {name##_names, name##_meanings, \
                                                COUNT_OF(name##_names)}

DEFINE_REASONS(drops, DIELB_DROPS);
DEFINE_REASONS(fallbacks, DIELB_FALLBACKS);
DEFINE_REASONS(events, DIELB_EVENTS);

void fields_add_value(struct buffer *out, const struct field *field, uint64_t value)
{
    if (field->unit == FIELD_THOUSANDTHS)
        buffer_decimal(out, value, 3);
    else
        buffer_number(out, value);
}

const char *fields_state_name(enum die_state state)
{
    return state == DIE_UP ? "up" : state == DIE_DOWN ? "down" : "draining";
}

const char *fields_protocol_name(int protocol)
{
    return protocol == IPPROTO_TCP ? "tcp" : protocol == IPPROTO_UDP ? "udp" : "other";
}
