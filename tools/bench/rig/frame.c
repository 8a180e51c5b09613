#include "frame.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

enum {
    HOPS = 64
};

static void put(uint8_t *place, uint32_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        place[i] = value >> 8 * (size - 1 - i);
}

static uint32_t add_words(uint32_t sum, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sum += i % 2 ? bytes[i] : bytes[i] << 8;
    return sum;
}

static uint16_t checksum(uint32_t sum, const uint8_t *bytes, size_t size)
{
    for (sum = add_words(sum, bytes, size); sum >> 16;)
        sum = (sum & 0xffff) + (sum >> 16);
    return ~sum;
}

static uint32_t pseudo_header(const struct segment *segment, size_t size)
{
    return add_words(add_words(segment->protocol + size, segment->from.address.bytes, 16),
                     segment->to.address.bytes, 16);
}

static bool is_v6(const struct segment *segment)
{
    return segment->to.address.family == AF_INET6;
}

struct endpoint frame_endpoint(const char *text)
{
    struct endpoint endpoint;

    if (!endpoint_parse(text, &endpoint))
        abort();
    return endpoint;
}

static size_t put_ipv4(uint8_t *ip, const struct segment *segment, size_t size, uint16_t fragment)
{
    size_t header = 20 + segment->options;

    ip[0] = 0x40 | header / 4;
    ip[1] = segment->traffic_class;
    put(ip + 2, header + size, 2);
    put(ip + 4, segment->label, 2);
    put(ip + 6, fragment || segment->may_fragment ? fragment : 0x4000, 2);
    ip[8] = HOPS - segment->hops_used;
    ip[9] = segment->protocol;
    memcpy(ip + 12, segment->from.address.bytes, 4);
    memcpy(ip + 16, segment->to.address.bytes, 4);
    memset(ip + 20, 1, segment->options);
    put(ip + 10, checksum(0, ip, header), 2);
    return header;
}

static size_t put_ipv6(uint8_t *ip, const struct segment *segment, size_t size)
{
    put(ip, 6U << 28 | segment->traffic_class << 20 | segment->label, 4);
    put(ip + 4, segment->options + size, 2);
    ip[6] = segment->options ? IPPROTO_DSTOPTS : segment->protocol;
    ip[7] = HOPS - segment->hops_used;
    memcpy(ip + 8, segment->from.address.bytes, 16);
    memcpy(ip + 24, segment->to.address.bytes, 16);
    if (segment->options) {
        ip[40] = segment->protocol;
        ip[41] = segment->options / 8 - 1;
    }
    return 40 + segment->options;
}

static struct frame wrap(const struct segment *outer, const void *body, size_t size,
                         uint16_t fragment)
{
    struct frame frame = {0};
    uint8_t *ip = frame.bytes + LINK_BYTES;
    size_t header = is_v6(outer) ? put_ipv6(ip, outer, size) : put_ipv4(ip, outer, size, fragment);

    put(frame.bytes + 12, is_v6(outer) ? 0x86dd : 0x0800, 2);
    memcpy(ip + header, body, size);
    frame.size = LINK_BYTES + header + size;
    return frame;
}

struct frame frame_around(struct segment outer, const void *body, size_t size)
{
    return wrap(&outer, body, size, 0);
}

static size_t put_transport(uint8_t *bytes, struct segment *segment)
{
    bool udp = segment->protocol == IPPROTO_UDP;
    size_t header = udp ? 8 : 20;
    size_t size = header + segment->payload;

    segment->protocol = udp ? IPPROTO_UDP : IPPROTO_TCP;
    put(bytes, segment->from.port, 2);
    put(bytes + 2, segment->to.port, 2);
    put(bytes + 4, udp ? size << 16 : segment->seq, 4);
    if (!udp) {
        put(bytes + 8, segment->ack, 4);
        bytes[12] = 5 << 4;
        bytes[13] = segment->flags;
    }
    memset(bytes + header, 'x', segment->payload);
    if (segment->text)
        memcpy(bytes + header, segment->text, strnlen(segment->text, segment->payload));

    uint16_t sum = checksum(pseudo_header(segment, size), bytes, size);
    if (!segment->no_checksum)
        put(bytes + (udp ? 6 : 16), udp && !sum ? 0xffff : sum, 2);
    return size;
}

struct frame frame_of(struct segment segment)
{
    uint8_t body[FRAME_BYTES] = {0};
    size_t size = put_transport(body, &segment);

    return wrap(&segment, body, size, 0);
}

struct frame frame_fragment(struct segment segment, size_t offset, size_t size)
{
    uint8_t body[8 + FRAME_BYTES] = {0};
    bool more = offset + size < put_transport(body + 8, &segment);

    if (!is_v6(&segment))
        return wrap(&segment, body + 8 + offset, size, offset / 8 | more << 13);
    put(body + offset, (uint32_t)segment.protocol << 24 | offset | more, 4);
    put(body + offset + 4, segment.label, 4);
    segment.protocol = IPPROTO_FRAGMENT;
    return wrap(&segment, body + offset, 8 + size, 0);
}

struct frame frame_icmp(struct segment outer, uint8_t type, uint8_t code, uint32_t detail,
                        const struct frame *quote, size_t quoted)
{
    uint8_t body[FRAME_BYTES] = {type, code};
    size_t size = 8 + quoted;

    outer.protocol = is_v6(&outer) ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
    put(body + 4, detail, 4);
    memcpy(body + 8, quote->bytes + LINK_BYTES, quoted);
    put(body + 2, checksum(is_v6(&outer) ? pseudo_header(&outer, size) : 0, body, size), 2);
    return wrap(&outer, body, size, 0);
}

void frame_address(struct frame *frame, const uint8_t *to, const uint8_t *from)
{
    memcpy(frame->bytes, to, 6);
    memcpy(frame->bytes + 6, from, 6);
}

struct endpoint frame_destination(const struct frame *frame)
{
    const uint8_t *ip = frame->bytes + LINK_BYTES;
    bool v6 = ip[0] >> 4 == 6;
    const uint8_t *port = ip + (v6 ? 42 : 22);

    return (struct endpoint){address_from_bytes(v6 ? AF_INET6 : AF_INET, ip + (v6 ? 24 : 16)),
                             port[0] << 8 | port[1]};
}
