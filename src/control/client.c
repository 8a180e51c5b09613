#include "control/client.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "report/buffer.h"

static int unreachable(const struct control_client *client, int code, struct error *error)
{
    if (code == EAGAIN)
        return error_set(error, -ETIMEDOUT, "dielbd at %s has not answered for %g s", client->path,
                         client->timeout_ms / 1000.0);
    error_system(error, -code, "cannot reach dielbd at %s", client->path);
    return code == EACCES ? -EACCES : -ENOTCONN;
}

static int connect_to(const struct control_client *client, int fd, struct error *error)
{
    struct timeval limit = {client->timeout_ms / 1000, client->timeout_ms % 1000 * 1000L};
    struct sockaddr_un address;
    int result = control_address(client->path, &address, error);

    if (result < 0)
        return result;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return unreachable(client, errno, error);
    return 0;
}

static int receive(const struct control_client *client, int fd, void *bytes, size_t size,
                   struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(fd, (char *)bytes + done, size - done, 0);

        if (count == 0)
            return error_set(error, -ENOTCONN, "dielbd at %s hung up before its reply was complete",
                             client->path);
        if (count < 0 && errno != EINTR)
            return unreachable(client, errno, error);
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

static int receive_ending(const struct control_client *client, int fd, struct control_frame frame,
                          struct error *error)
{
    struct error reason = {0};
    int result;

    if (frame.type == CONTROL_DONE)
        return 0;
    if ((frame.type != CONTROL_FAILED && frame.type != CONTROL_INVALID &&
         frame.type != CONTROL_NOT_YET) ||
        frame.size >= sizeof(reason.text))
        return error_set(error, -ENOTCONN, "%s is not dielbd's control socket", client->path);
    result = receive(client, fd, reason.text, frame.size, error);
    if (result < 0)
        return result;
    *error = reason;
    if (frame.type == CONTROL_INVALID)
        return -EINVAL;
    return frame.type == CONTROL_NOT_YET ? -EAGAIN : -EREMOTEIO;
}

static int receive_reply(const struct control_client *client, int fd, control_sink_fn *sink,
                         void *context, struct error *error)
{
    struct control_frame frame;
    char piece[128 * 1024];
    int result;

    while ((result = receive(client, fd, &frame, sizeof(frame), error)) == 0) {
        if (frame.type != CONTROL_OUTPUT && frame.type != CONTROL_NOTICE)
            return receive_ending(client, fd, frame, error);
        for (size_t size, left = frame.size; left > 0; left -= size) {
            size = left < sizeof(piece) ? left : sizeof(piece);
            result = receive(client, fd, piece, size, error);
            if (result < 0)
                return result;
            if (sink && !sink(context, frame.type, piece, size))
                return error_set(error, -EIO, "cannot write the reply: %s", strerror(errno));
        }
    }
    return result;
}

int control_ask(const struct control_client *client, const struct control_request *request,
                control_sink_fn *sink, void *context, struct error *error)
{
    char line[CONTROL_REQUEST_BYTES];
    int size = control_request_encode(request, line, error);
    int fd, result;

    if (size < 0)
        return size;
    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return unreachable(client, errno, error);
    result = connect_to(client, fd, error);
    if (result == 0 && send(fd, line, (size_t)size, MSG_NOSIGNAL) < 0)
        result = unreachable(client, errno, error);
    if (result == 0)
        result = receive_reply(client, fd, sink, context, error);
    close(fd);
    return result;
}

bool control_collect(void *text, enum control_frame_type type, const char *bytes, size_t size)
{
    if (type == CONTROL_OUTPUT)
        buffer_add(text, bytes, size);
    return true;
}

int control_ask_json(const struct control_client *client, struct control_request request,
                     json_t **reply, struct error *error)
{
    struct buffer text = {0};
    json_error_t why;
    int result;

    request.json = true;
    result = control_ask(client, &request, control_collect, &text, error);
    *reply = result == 0 ? json_loadb(text.bytes, text.size, 0, &why) : NULL;
    if (result == 0 && !*reply)
        result = error_set(error, -EREMOTEIO, "dielbd's reply is not JSON: %s", why.text);
    buffer_free(&text);
    return result;
}
