/* Builds whole frames, with checksums computed from scratch. Shares no code with the product. */
#pragma once

#include <stddef.h>

#include "base/address.h"

enum {
    FIN = 0x01,
    SYN = 0x02,
    RST = 0x04,
    PSH = 0x08,
    ACK = 0x10,
    ECE = 0x40,
    CWR = 0x80
};
enum {
    FRAME_BYTES = 2200,
    LINK_BYTES = 14
};

struct frame {
    size_t size;
    uint8_t bytes[FRAME_BYTES];
};

struct segment {
    struct endpoint from, to;
    int protocol; /* 0: TCP */
    uint8_t flags;
    uint32_t seq, ack;
    size_t payload;
    const char *text; /* the payload begins with it */
    uint8_t hops_used, traffic_class;
    bool may_fragment, no_checksum;
    size_t options; /* bytes of IPv4 options, or of an IPv6 destination header; a multiple of 8 */
    uint16_t label; /* IPv4's id, or IPv6's flow label */
};

struct endpoint frame_endpoint(const char *text);
/* The link addresses are left zero. */
struct frame frame_of(struct segment segment);
/* An IP packet of that protocol around `size` bytes. */
struct frame frame_around(struct segment outer, const void *body, size_t size);
/* The part of a frame's transport data that begins at `offset`. */
struct frame frame_fragment(struct segment segment, size_t offset, size_t size);
/* An error that quotes the first `quoted` bytes of a frame's packet. */
struct frame frame_icmp(struct segment outer, uint8_t type, uint8_t code, uint32_t detail,
                        const struct frame *quote, size_t quoted);
void frame_address(struct frame *frame, const uint8_t *to, const uint8_t *from);
/* Of a frame with no options. */
struct endpoint frame_destination(const struct frame *frame);
