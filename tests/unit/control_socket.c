/* The real client against the real server, which runs in a child process. */
#include <errno.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/client.h"
#include "control/listener.h"
#include "control/server.h"
#include "report_check.h"

enum {
    PIECE_BYTES = 100000
};

static char folder[32], path[64];
static struct control_listener listener;
static const struct control_client client = {path, 20000};
static struct error error;
static pid_t server;

/* The child's own. */
static struct {
    unsigned pieces, wanted, open_streams;
} served;

static enum control_progress next_piece(void *state, struct control_reply *reply)
{
    if (!state)
        return CONTROL_WAITING;
    buffer_spaces(control_reply_output(reply), PIECE_BYTES);
    return ++served.pieces == served.wanted ? CONTROL_FINISHED : CONTROL_MORE;
}

static void close_stream(void *state)
{
    (void)state;
    served.open_streams--;
}

static int handle(void *context, const struct control_request *request, struct control_reply *reply,
                  struct error *why)
{
    bool pieces = strcmp(request->command, "pieces") == 0;

    (void)context;
    if (strcmp(request->command, "fail") == 0)
        return error_set(why, -(int)request->count, "because of %s", request->service);
    if (strcmp(request->command, "die") == 0)
        _exit(0);
    if (pieces || strcmp(request->command, "idle") == 0) {
        served.wanted = request->count;
        served.open_streams++;
        control_reply_stream(
            reply, (struct control_stream){next_piece, close_stream, pieces ? &served : NULL});
        return 0;
    }
    buffer_number(control_reply_output(reply),
                  strcmp(request->command, "made") == 0 ? served.pieces : served.open_streams);
    return 0;
}

static int make_folder(void **state)
{
    (void)state;
    strcpy(folder, "/tmp/dielb-XXXXXX");
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof(path), "%s/run/socket", folder);
    return control_listener_open(&listener, path, &error);
}

static int start(void **state)
{
    assert_int_equal(make_folder(state), 0);
    server = fork();
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        control_server_open(EV_DEFAULT, listener.fd, handle, NULL);
        _exit(ev_run(EV_DEFAULT, 0));
    }
    return server < 0;
}

static int stop(void **state)
{
    char name[80];

    (void)state;
    if (server > 0 && kill(server, SIGKILL) == 0)
        waitpid(server, NULL, 0);
    server = 0;
    control_listener_close(&listener);
    snprintf(name, sizeof(name), "%s.lock", path);
    unlink(name);
    *strrchr(name, '/') = '\0';
    return rmdir(name) || rmdir(folder);
}

static json_int_t ask_number(const char *command)
{
    struct buffer text = {0};
    json_int_t number;

    assert_int_equal(control_ask(&client, &(struct control_request){.command = command},
                                 control_collect, &text, &error),
                     0);
    number = strtol(take(&text), NULL, 10);
    buffer_free(&text);
    return number;
}

static void await_streams(int count)
{
    for (int tries = 0; ask_number("streams") != count; tries++, usleep(10000))
        assert_true(tries < 2000);
}

static int connect_and_send(const char *text)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    assert_int_equal(connect(fd, (void *)&listener.address, sizeof(listener.address)), 0);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    return fd;
}

static void failures_keep_their_kind_and_reason(void **state)
{
    static const int codes[][2] = {{EINVAL, EINVAL}, {EAGAIN, EAGAIN}, {ENOENT, EREMOTEIO}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        struct control_request request = {"fail", "a\n\"日本", .count = codes[i][0]};

        assert_int_equal(control_ask(&client, &request, NULL, NULL, &error), -codes[i][1]);
        assert_string_equal(error.text, "because of a\n\"日本");
    }
}

static void a_long_reply_arrives_whole(void **state)
{
    struct control_request request = {"pieces", .count = 100};
    struct buffer text = {0};

    (void)state;
    assert_int_equal(control_ask(&client, &request, control_collect, &text, &error), 0);
    assert_int_equal(text.size, 100 * PIECE_BYTES);
    buffer_free(&text);
}

static void a_dead_or_silent_daemon_is_not_success(void **state)
{
    struct control_request idle = {.command = "idle"}, die = {.command = "die"};

    (void)state;
    assert_int_equal(control_ask(&(struct control_client){path, 50}, &idle, NULL, NULL, &error),
                     -ETIMEDOUT);
    await_streams(0);
    assert_int_equal(control_ask(&client, &die, NULL, NULL, &error), -ENOTCONN);
}

static void a_stalled_reader_stalls_only_its_own_stream(void **state)
{
    int fd = connect_and_send("{\"version\":1,\"command\":\"pieces\"}\n");

    (void)state;
    await_streams(1);
    for (int i = 0; i < 500; i++)
        assert_in_range(ask_number("made"), 0, 200);
    close(fd);
    await_streams(0);
}

static void a_crowd_does_not_keep_an_operator_out(void **state)
{
    static const char *const kinds[] = {"", "{\"vers", "{\"version\":1,\"command\":\"idle\"}\n"};
    int crowd[CONTROL_MAX_CLIENTS + 30];

    (void)state;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (size_t i = 0; i < COUNT_OF(crowd); i++)
            crowd[i] = connect_and_send(kinds[kind]);
        assert_in_range(ask_number("streams"), 0, CONTROL_MAX_CLIENTS - 1);
        for (size_t i = 0; i < COUNT_OF(crowd); i++)
            close(crowd[i]);
        await_streams(0);
    }
}

static void bad_requests_are_refused_with_the_reason(void **state)
{
    char huge[2 * CONTROL_REQUEST_BYTES] = "";
    const char *const cases[][2] = {
        {memset(huge, 'x', sizeof(huge) - 1), "at most 2048 bytes"},
        {"status\n", "bad request"},
        {"{\"version\":2,\"command\":\"status\"}\n", "restart dielbd"},
        {"{\"version\":1,\"command\":\"status\",\"count\":-1}\n", "out of range"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int fd = connect_and_send(cases[i][0]);
        struct control_frame frame;
        char reason[512] = "";

        assert_int_equal(read(fd, &frame, sizeof(frame)), sizeof(frame));
        assert_int_equal(frame.type, CONTROL_INVALID);
        assert_int_equal(read(fd, reason, sizeof(reason) - 1), frame.size);
        assert_has(reason, cases[i][1]);
        close(fd);
    }
}

static void only_a_stale_socket_is_replaced(void **state)
{
    struct control_listener second;

    (void)state;
    assert_int_equal(control_listener_open(&second, path, &error), -EADDRINUSE);
    close(listener.lock_fd);
    assert_int_equal(control_listener_open(&second, path, &error), -EADDRINUSE);
    close(listener.fd);
    assert_int_equal(control_listener_open(&listener, path, &error), 0);
    control_listener_close(&listener);
    assert_int_equal(mknod(path, S_IFREG | 0600, 0), 0);
    assert_int_equal(control_listener_open(&second, path, &error), -EEXIST);
    assert_int_equal(unlink(path), 0);
}

static void assert_mode(mode_t mode)
{
    struct stat status;

    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, mode);
}

static void the_socket_opens_to_one_group_and_closes_again(void **state)
{
    const struct group *own = getgrgid(getegid());
    char name[64];

    (void)state;
    assert_mode(0600);
    if (!own)
        skip();
    snprintf(name, sizeof(name), "%s", own ? own->gr_name : "");
    assert_int_equal(control_listener_set_group(&listener, name, &error), 0);
    assert_int_equal(control_listener_set_group(&listener, "no such group", &error), -ENOENT);
    assert_mode(0660);
    if (!getgrnam("dielb")) {
        assert_int_equal(control_listener_set_group(&listener, NULL, &error), 0);
        assert_mode(0600);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(failures_keep_their_kind_and_reason, start, stop),
        cmocka_unit_test_setup_teardown(a_long_reply_arrives_whole, start, stop),
        cmocka_unit_test_setup_teardown(a_dead_or_silent_daemon_is_not_success, start, stop),
        cmocka_unit_test_setup_teardown(a_stalled_reader_stalls_only_its_own_stream, start, stop),
        cmocka_unit_test_setup_teardown(a_crowd_does_not_keep_an_operator_out, start, stop),
        cmocka_unit_test_setup_teardown(bad_requests_are_refused_with_the_reason, start, stop),
        cmocka_unit_test_setup_teardown(only_a_stale_socket_is_replaced, make_folder, stop),
        cmocka_unit_test_setup_teardown(the_socket_opens_to_one_group_and_closes_again, make_folder,
                                        stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
