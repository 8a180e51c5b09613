/* Finds and reads the config file. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "doctor/exam.h"

static int daemon_pid(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct ucred peer = {0};
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (descriptor < 0)
        return 0;
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    if (connect(descriptor, (struct sockaddr *)&address, sizeof(address)) == 0)
        getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    close(descriptor);
    return peer.pid;
}

/* The daemon's --config, or "". Its command line answers even while the daemon is stuck. */
static struct exam_text daemon_file(int pid)
{
    FILE *words = fopen(exam_text("/proc/%d/cmdline", pid).text, "re");
    struct exam_text path = {""};
    bool is_next = false;
    char *word = NULL;
    size_t size = 0;

    if (!words)
        return path;
    while (getdelim(&word, &size, '\0', words) > 0) {
        if (is_next || strncmp(word, "--config=", strlen("--config=")) == 0)
            path = exam_text("%s", is_next ? word : strchr(word, '=') + 1);
        is_next = strcmp(word, "--config") == 0;
    }
    free(word);
    fclose(words);
    return *path.text && *path.text != '/' ? exam_text("/proc/%d/cwd/%s", pid, path.text) : path;
}

static void check_daemon_namespace(struct exam *exam, int pid)
{
    struct stat ours, theirs;

    if (stat("/proc/self/ns/net", &ours) == 0 &&
        stat(exam_text("/proc/%d/ns/net", pid).text, &theirs) == 0 && ours.st_ino != theirs.st_ino)
        exam_note(exam, DOCTOR_ADVICE,
                  exam_text("dielbd runs in another network namespace than the one checked here"),
                  exam_text("run this command under: nsenter --net --target %d", pid));
}

static void load(struct exam *exam, const char *path)
{
    struct config *config;
    struct error error;

    if (config_load(path, &config, &error) < 0) {
        exam_note(exam, DOCTOR_FAULT, exam_text("%s", error.text),
                  exam_text("mend the file, or name another with --config; see dielb.yaml(5)"));
        return;
    }
    exam->config = config;
    exam->has_file = config->service_count > 0;
    if (!exam->has_file) {
        exam_note(exam, DOCTOR_ADVICE, exam_text("%s has no service", path),
                  exam_text("add one; see dielb.yaml(5)"));
        return;
    }
    exam->modes = 0;
    for (size_t i = 0; i < config->service_count; i++)
        exam->modes |= 1U << config->services[i].mode;
    exam_note(exam, DOCTOR_OK, exam_text("%s is valid", path), NO_REMEDY);
}

void exam_config(struct exam *exam)
{
    int pid = daemon_pid(exam->daemon_socket);
    struct exam_text in_use = daemon_file(pid);

    check_daemon_namespace(exam, pid);
    if (exam->path || *in_use.text)
        load(exam, exam->path ? exam->path : in_use.text);
    else if (access(CONFIG_DEFAULT_PATH, F_OK) == 0 || errno != ENOENT)
        load(exam, CONFIG_DEFAULT_PATH);
    else
        exam_note(
            exam, DOCTOR_ADVICE,
            exam_text("there is no %s, so the host is checked for every mode", CONFIG_DEFAULT_PATH),
            exam_text("write one, or name it with --config; see dielb.yaml(5)"));
}
