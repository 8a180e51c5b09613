#include "control/protocol.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"

int control_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    size_t length = strlen(path);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length == 0 || length >= sizeof(address->sun_path))
        return error_set(error, -EINVAL, "the socket's path has %zu bytes; 1 to %zu are accepted",
                         length, sizeof(address->sun_path) - 1);
    memcpy(address->sun_path, path, length);
    return 0;
}

static int add_texts(json_t *object, const struct control_request *request, struct error *error)
{
    const char *const texts[][2] = {
        {"command", request->command}, {"service", request->service}, {"die", request->die},
        {"value", request->value},     {"client", request->client},
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1] && json_object_set_new(object, texts[i][0], json_string(texts[i][1])) < 0)
            return error_set(error, -EINVAL, "the %s is not valid UTF-8", texts[i][0]);
    return 0;
}

int control_request_encode(const struct control_request *request, char line[CONTROL_REQUEST_BYTES],
                           struct error *error)
{
    json_t *object = json_pack("{si sI si sb sb}", "version", CONTROL_VERSION, "count",
                               (json_int_t)request->count, "width", request->width, "force",
                               request->force, "json", request->json);
    int result = add_texts(object, request, error);
    size_t size = json_dumpb(object, line, CONTROL_REQUEST_BYTES, JSON_COMPACT);

    json_decref(object);
    if (result < 0)
        return result;
    if (size >= CONTROL_REQUEST_BYTES)
        return error_set(error, -EINVAL, "the request has %zu bytes; up to %d are accepted",
                         size + 1, CONTROL_REQUEST_BYTES);
    line[size] = '\n';
    return (int)size + 1;
}

static int unpack(json_t *object, struct control_request *request, struct error *error)
{
    json_int_t version = 0, count = 0, width = 0;
    int force = 0, json = 0;
    json_error_t why;

    if (json_unpack_ex(object, &why, 0, "{sI ss s?s s?s s?s s?s s?I s?I s?b s?b}", "version",
                       &version, "command", &request->command, "service", &request->service, "die",
                       &request->die, "value", &request->value, "client", &request->client, "count",
                       &count, "width", &width, "force", &force, "json", &json) < 0)
        return error_set(error, -EINVAL, "bad request: %s", why.text);
    if (version != CONTROL_VERSION)
        return error_set(error, -EINVAL,
                         "dielbctl speaks protocol %lld and dielbd %d; restart dielbd", version,
                         CONTROL_VERSION);
    if (count < 0 || count > UINT32_MAX || width < 0 || width > UINT16_MAX)
        return error_set(error, -EINVAL, "bad request: count or width is out of range");
    request->count = (uint32_t)count;
    request->width = (uint16_t)width;
    request->force = force;
    request->json = json;
    return 0;
}

int control_request_decode(const char *line, size_t size, struct control_request *request,
                           json_t **owner, struct error *error)
{
    json_error_t why;

    *request = (struct control_request){0};
    *owner = json_loadb(line, size, JSON_REJECT_DUPLICATES, &why);
    if (!*owner)
        return error_set(error, -EINVAL, "bad request: %s", why.text);
    return unpack(*owner, request, error);
}
