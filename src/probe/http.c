/* The http and https checks. libcurl is handed a connected socket, so it never picks a peer. */
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "probe/attempt.h"

enum {
    MAX_REPLY_BYTES = 65536 /* headers and body */
};

struct http_client {
    struct ev_loop *loop;
    CURLM *multi;
    struct curl_slist *headers;
    ev_timer timer;
};

struct request {
    CURL *easy;
    struct curl_slist *route;
    int fd; /* a duplicate, since libcurl closes its socket when it likes */
    bool handed_over;
    size_t reply_bytes;
    long status; /* 0 until the final headers have ended */
};

static struct attempt *attempt_of(CURL *easy)
{
    char *attempt = NULL;

    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &attempt);
    return (struct attempt *)attempt;
}

/* The status alone decides, whatever becomes of the body. */
static bool judge_status(struct attempt *attempt)
{
    const struct config_check *config = &attempt->check->config;
    long status = ((struct request *)attempt->state)->status;
    char detail[32];

    if (!status)
        return false;
    snprintf(detail, sizeof(detail), "status %ld", status);
    attempt_finish_politely(attempt, status >= config->status_min && status <= config->status_max,
                            detail);
    return true;
}

static const char *failure_words(CURLcode code)
{
    switch (code) {
    case CURLE_OK:
    case CURLE_GOT_NOTHING:
        return "closed without a reply";
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
        return "the reply is not HTTP";
    case CURLE_WRITE_ERROR:
        return "the reply's headers are too long";
    case CURLE_SSL_CONNECT_ERROR:
        return "TLS handshake failed";
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        return "connection lost";
    case CURLE_URL_MALFORMAT:
        return "the check's host and path do not make a URL";
    default:
        return curl_easy_strerror(code);
    }
}

/* Results are given here, outside libcurl's callbacks, where a request may be removed. */
static void drive(struct http_client *client, curl_socket_t fd, int events)
{
    CURLMsg *message;
    int count;

    curl_multi_socket_action(client->multi, fd, events, &count);
    while ((message = curl_multi_info_read(client->multi, &count))) {
        struct attempt *attempt = attempt_of(message->easy_handle);

        if (!judge_status(attempt))
            attempt_finish(attempt, false, failure_words(message->data.result));
    }
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop;
    (void)events;
    drive(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi, long ms, void *context)
{
    struct http_client *client = context;

    (void)multi;
    ev_timer_stop(client->loop, &client->timer);
    ev_timer_set(&client->timer, (double)ms / 1e3, 0);
    if (ms >= 0)
        ev_timer_start(client->loop, &client->timer);
    return 0;
}

static int set_watch(CURL *easy, curl_socket_t fd, int what, void *context, void *socket_context)
{
    struct attempt *attempt = attempt_of(easy);

    (void)fd;
    (void)context;
    (void)socket_context;
    if (attempt)
        attempt_watch(attempt,
                      (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0));
    return 0;
}

static curl_socket_t hand_over(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct request *request = context;

    (void)purpose;
    (void)address;
    if (request->handed_over)
        return CURL_SOCKET_BAD;
    request->handed_over = true;
    return request->fd;
}

/* libcurl 7.88 calls connect regardless. That succeeds as the first call since the handshake. */
static int say_connected(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)context;
    (void)fd;
    (void)purpose;
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static size_t take_bytes(const char *bytes, size_t size, size_t count, void *context)
{
    struct request *request = context;

    (void)bytes;
    request->reply_bytes += size * count;
    return request->reply_bytes > MAX_REPLY_BYTES ? 0 : size * count;
}

static size_t take_header(const char *bytes, size_t size, size_t count, void *context)
{
    struct request *request = context;
    long status = 0;

    if (count && (bytes[0] == '\r' || bytes[0] == '\n'))
        curl_easy_getinfo(request->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 200)
        request->status = status;
    return take_bytes(bytes, size, count, context);
}

/* The URL gives the Host and the SNI. The route keeps libcurl from resolving its name. */
static bool set_destination(struct request *request, const struct check *check)
{
    const struct config_check *config = &check->config;
    struct address_text authority = endpoint_text(&check->options.authority);
    struct address literal;
    bool bare_v6 = address_parse(config->host, &literal) && literal.family == AF_INET6;
    char route[sizeof(authority) + 2];
    char *url;

    if (asprintf(&url, "%s://%s%s%s%s", config->type == CHECK_HTTPS ? "https" : "http",
                 bare_v6 ? "[" : "", *config->host ? config->host : authority.text,
                 bare_v6 ? "]" : "", config->path) < 0)
        return false;

    CURLcode code = curl_easy_setopt(request->easy, CURLOPT_URL, url);
    free(url);
    snprintf(route, sizeof(route), "::%s", endpoint_text(&check->options.target).text);
    request->route = curl_slist_append(NULL, route);
    curl_easy_setopt(request->easy, CURLOPT_CONNECT_TO, request->route);
    return code == CURLE_OK && request->route;
}

static void set_options(struct request *request, struct attempt *attempt)
{
    CURL *easy = request->easy;

    curl_easy_setopt(easy, CURLOPT_PRIVATE, attempt);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, attempt->check->checker->http->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "dielb/" DIELB_VERSION);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, hand_over);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, request);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, say_connected);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, request);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, request);
}

static int add_request(struct attempt *attempt)
{
    struct request *request = attempt->state = NEW(struct request);

    request->fd = fcntl(attempt->fd, F_DUPFD_CLOEXEC, 0);
    if (request->fd < 0)
        return -errno;
    request->easy = curl_easy_init();
    if (!request->easy || !set_destination(request, attempt->check))
        return -ENOMEM;
    set_options(request, attempt);
    return curl_multi_add_handle(attempt->check->checker->http->multi, request->easy) ? -ENOMEM : 0;
}

static void http_connected(struct attempt *attempt)
{
    int code = add_request(attempt);

    attempt_watch(attempt, 0);
    if (code < 0)
        attempt_fail(attempt, code);
    else
        drive(attempt->check->checker->http, CURL_SOCKET_TIMEOUT, 0);
}

static void http_ready(struct attempt *attempt, int events)
{
    drive(attempt->check->checker->http, ((struct request *)attempt->state)->fd,
          (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void http_discard(struct attempt *attempt)
{
    struct request *request = attempt->state;

    curl_multi_remove_handle(attempt->check->checker->http->multi, request->easy);
    curl_easy_cleanup(request->easy);
    curl_slist_free_all(request->route);
    if (!request->handed_over && request->fd >= 0)
        close(request->fd);
    free(request);
}

const struct check_kind http_kind = {
    .socket_type = SOCK_STREAM,
    .descriptors = 2,
    .connected = http_connected,
    .ready = http_ready,
    .expired = judge_status,
    .discard = http_discard,
};

int http_client_new(struct ev_loop *loop, struct http_client **client, struct error *error)
{
    CURLcode code = curl_global_init(CURL_GLOBAL_DEFAULT);

    if (code != CURLE_OK)
        return error_set(error, -EIO, "cannot start libcurl: %s", curl_easy_strerror(code));

    struct http_client *made = NEW(struct http_client);
    made->loop = loop;
    made->multi = curl_multi_init();
    made->headers = curl_slist_append(NULL, "Connection: close");
    ev_init(&made->timer, on_timer);
    made->timer.data = made;
    if (!made->multi || !made->headers) {
        http_client_free(made);
        return error_system(error, -ENOMEM, "cannot start libcurl");
    }
    curl_multi_setopt(made->multi, CURLMOPT_SOCKETFUNCTION, set_watch);
    curl_multi_setopt(made->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(made->multi, CURLMOPT_TIMERDATA, made);
    *client = made;
    return 0;
}

void http_client_free(struct http_client *client)
{
    curl_multi_cleanup(client->multi);
    ev_timer_stop(client->loop, &client->timer);
    curl_slist_free_all(client->headers);
    curl_global_cleanup();
    free(client);
}
