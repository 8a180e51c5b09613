/* Whatever decodes must survive a round trip, and must be safe to show. */
#include <jansson.h>
#include <stdlib.h>

#include "control/protocol.h"
#include "report/escape.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static bool same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void round_trip(const struct control_request *request)
{
    char line[CONTROL_REQUEST_BYTES];
    struct control_request again;
    struct error error;
    json_t *owner;
    int size = control_request_encode(request, line, &error);

    if (size < 0)
        return;
    require(memchr(line, '\n', size) == line + size - 1);
    require(control_request_decode(line, size - 1, &again, &owner, &error) == 0);
    require(same(again.command, request->command) && same(again.service, request->service) &&
            same(again.die, request->die) && same(again.value, request->value) &&
            same(again.client, request->client));
    require(again.count == request->count && again.width == request->width &&
            again.force == request->force && again.json == request->json);
    json_decref(owner);
}

static void show(const char *text)
{
    struct buffer out = {0};
    json_t *parsed;

    escape_json(&out, text);
    parsed = json_loadb(out.bytes, out.size, JSON_DECODE_ANY, NULL);
    require(parsed);
    json_decref(parsed);
    out.size = 0;
    escape_text(&out, text);
    for (size_t i = 0; i < out.size; i++)
        require((unsigned char)out.bytes[i] >= ' ');
    buffer_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *text = strndup((const char *)bytes, size);
    struct control_request request;
    struct error error;
    json_t *owner;

    if (control_request_decode((const char *)bytes, size, &request, &owner, &error) == 0)
        round_trip(&request);
    json_decref(owner);
    show(text);
    free(text);
    return 0;
}
