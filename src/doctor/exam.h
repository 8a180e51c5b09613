/* What the checks share. Private to this module. */
#pragma once

#include "config/config.h"
#include "doctor/doctor.h"
#include "host/link.h"
#include "probe/listeners.h"

enum {
    MODES_LOCAL = 1 << MODE_LOCAL,
    MODES_FRONT = 1 << MODE_NAT | 1 << MODE_DIRECT | 1 << MODE_TUNNEL,
    MODES_ALL = MODES_LOCAL | MODES_FRONT
};

struct exam {
    struct doctor_report *report;
    const char *check; /* the one that is running */
    const char *path, *daemon_socket;
    struct host *host;

    /* From the config check. Without a file the config is empty, and every mode is looked at. */
    struct config *config;
    bool has_file;
    unsigned modes;

    /* From the interfaces check. */
    struct host_port *ports;
    size_t port_count;
};

/* Returned by value, so that a call can be an argument. */
struct exam_text {
    char text[1024];
};

struct exam_text exam_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* `word` as one word of a shell command. */
struct exam_text exam_word(const char *word);
void exam_note(struct exam *exam, enum doctor_level level, struct exam_text text,
               struct exam_text remedy);
#define NO_REMEDY ((struct exam_text){""})

/* A fault if the file has a service in one of `modes`; else advice. */
enum doctor_level exam_fault_in(const struct exam *exam, unsigned modes);
/* Whether the port runs native XDP, or would try to. */
bool exam_native(const struct exam *exam, const struct host_link *port);
/* The pid in a path that starts with /proc/PID. */
int exam_pid_of(const char *path);

void exam_config(struct exam *exam);
void exam_kernel(struct exam *exam);
void exam_privileges(struct exam *exam);
void exam_interfaces(struct exam *exam);
void exam_xdp(struct exam *exam);
void exam_offloads(struct exam *exam);
void exam_queues(struct exam *exam);
void exam_irqbalance(struct exam *exam);
void exam_forwarding(struct exam *exam);
void exam_routes(struct exam *exam);
void exam_firewall(struct exam *exam);
void exam_listeners(struct exam *exam);
void exam_limits(struct exam *exam);

/* Parts of the listeners check. */
struct topology;
void exam_workers(struct exam *exam, const struct config_service *service,
                  const struct topology *topology, struct listener_list listeners);

struct exam_stranger {
    int protocol, pid;
    uint16_t port;
};
/* What listens in other network namespaces, each with some process that is in it. */
size_t exam_strangers(struct exam_stranger **strangers);
