/* The keys of a service's `check`. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "config/keys.h"
#include "config/words.h"

enum {
    MAX_TEXT_BYTES = 1024
};

static const char *only_http(const struct reading *reading)
{
    enum check_type type = reading->service->check.type;

    return type == CHECK_HTTP || type == CHECK_HTTPS ? NULL : "type: http or https";
}

static const char *only_udp(const struct reading *reading)
{
    return reading->service->check.type == CHECK_UDP ? NULL : "type: udp";
}

static int store_text(const struct value *value)
{
    char **text = value->field;

    if (value->node->kind != NODE_TEXT || strlen(value->node->text) > MAX_TEXT_BYTES)
        return keys_refuse(value, "text of up to %d bytes", MAX_TEXT_BYTES);
    free(*text);
    *text = memory_string(value->node->text);
    return 0;
}

/* A space or a line end would let the text write other parts of the request. */
static bool is_one_word(const char *text, const char *forbidden)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c <= ' ' || *c > '~' || strchr(forbidden, *c))
            return false;
    return *text;
}

static int read_path(const struct value *value)
{
    if (*value->node->text != '/' || !is_one_word(value->node->text, "#"))
        return keys_refuse(value, "'/' and then ASCII without spaces, control characters or '#'; "
                                  "write those as %%XX");
    return store_text(value);
}

static int read_host(const struct value *value)
{
    if (!is_one_word(value->node->text, "!\"#$%&'()*+,/;<=>?@\\^`{|}"))
        return keys_refuse(value, "a host name in ASCII or an address, with or without :PORT");
    return store_text(value);
}

static int read_port(const struct value *value)
{
    struct value wide = *value;
    uint32_t port = 0;

    wide.field = &port;

    int result = keys_number(&wide);
    *(uint16_t *)value->field = (uint16_t)port;
    return result;
}

static int read_status(const struct value *value)
{
    struct config_check *check = value->owner;
    const char *text = value->node->text;
    const char *dash = strchr(text, '-');
    char first[4] = "";
    uint32_t least;
    uint32_t most;

    if (strcspn(text, "-") == 3)
        memcpy(first, text, 3);
    if (!words_number(first, 100, 599, &least) ||
        !words_number(dash ? dash + 1 : first, least, 599, &most))
        return keys_refuse(value, "a code from 100 to 599, or a range such as 200-399");
    check->status_min = (uint16_t)least;
    check->status_max = (uint16_t)most;
    return 0;
}

#define FIELD(member) .offset = offsetof(struct config_check, member)

const struct key keys_of_check[] = {
    {"type", keys_keyword, FIELD(type),
     .words = (const char *const[]){"none", "tcp", "http", "https", "udp", NULL}},
    {"interval", keys_duration, FIELD(interval_ms), .least = 10, .most = 3600000},
    {"timeout", keys_duration, FIELD(timeout_ms), .least = 10, .most = 600000},
    {"fall", keys_number, FIELD(fall), .least = 1, .most = 1000},
    {"rise", keys_number, FIELD(rise), .least = 1, .most = 1000},
    {"port", read_port, FIELD(port), .least = 1, .most = UINT16_MAX},
    {"path", read_path, FIELD(path), .only = only_http},
    {"host", read_host, FIELD(host), .only = only_http},
    {"status", read_status, .only = only_http},
    {"send", store_text, FIELD(send), .only = only_udp},
    {0},
};

int keys_check(const struct value *value)
{
    struct config_check *check = value->field;
    const struct node *node = value->node;

    if (node->kind == NODE_MAP)
        return keys_read(value->reading, keys_of_check, "a check", node, node->line, check);
    /* `check: none` is short for `check: {type: none}`. */
    return keys_keyword(&(struct value){value->reading, keys_of_check, node, check, &check->type});
}
