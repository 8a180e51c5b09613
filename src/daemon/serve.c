/* The process: privilege, signals, systemd, and the sockets that people and scrapers use. */
#include "daemon/serve.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "daemon/commands.h"
#include "daemon/exporter.h"
#include "daemon/running.h"
#include "host/privilege.h"

struct process {
    struct balancer balancer;
    struct commands *commands;
    struct exporter *exporter;
    struct endpoint metrics;
    ev_signal stops[2], hangup;
    ev_timer watchdog;
};

static int set_group(struct process *process, const char *group, struct error *error)
{
    const struct config *in_effect = process->balancer.model.config;
    int code = commands_set_group(process->commands, group, error);

    if (code != -EPERM)
        return code;
    /* The default group, which may be made at any time, is no reason to refuse the file. */
    if (!group && !(in_effect && in_effect->control_group))
        return 0;
    return in_effect ? balancer_ask_for_restart(HOST_CAPABILITY(CAP_CHOWN), error) : code;
}

static int apply_extras(void *context, const struct config *config, struct error *error)
{
    struct process *process = context;
    struct exporter *exporter = NULL;
    bool moves = !endpoint_equal(&process->metrics, &config->metrics);
    int code = moves ? exporter_open(process->balancer.loop, &process->balancer, &config->metrics,
                                     process->exporter, &exporter, error)
                     : 0;

    if (code == 0)
        code = set_group(process, config->control_group, error);
    /* At the start only, and before the probes have threads, which would keep theirs. */
    if (code == 0 && !process->balancer.model.config)
        code = host_keep_capabilities(survey_capabilities(config), error);
    if (code < 0 || !moves) {
        exporter_close(exporter);
        return code;
    }
    exporter_close(process->exporter);
    process->exporter = exporter;
    process->metrics = config->metrics;
    return 0;
}

static void on_stop(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)watcher;
    (void)events;
    ev_break(loop, EVBREAK_ALL);
}

static void on_hangup(struct ev_loop *loop, ev_signal *watcher, int events)
{
    struct error logged;

    (void)loop;
    (void)events;
    sd_notify(0, "RELOADING=1");
    balancer_reload(watcher->data, &logged);
    sd_notify(0, "READY=1");
}

static void on_watchdog(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop;
    (void)timer;
    (void)events;
    sd_notify(0, "WATCHDOG=1");
}

/* From the start, so that a signal during start-up waits for it to end. */
static void watch_signals(struct process *process)
{
    struct ev_loop *loop = process->balancer.loop;
    uint64_t watchdog_us;

    signal(SIGPIPE, SIG_IGN);
    ev_signal_init(&process->stops[0], on_stop, SIGTERM);
    ev_signal_init(&process->stops[1], on_stop, SIGINT);
    ev_signal_init(&process->hangup, on_hangup, SIGHUP);
    process->hangup.data = &process->balancer;
    ev_signal_start(loop, &process->stops[0]);
    ev_signal_start(loop, &process->stops[1]);
    ev_signal_start(loop, &process->hangup);
    if (sd_watchdog_enabled(0, &watchdog_us) > 0) {
        ev_timer_init(&process->watchdog, on_watchdog, 0, (double)watchdog_us / 3e6);
        ev_timer_start(loop, &process->watchdog);
    }
}

static int require(uint64_t capabilities, struct error *error)
{
    uint64_t missing = host_missing_capabilities(capabilities);

    if (!missing)
        return 0;
    return error_set(error, -EPERM, "missing privilege: %.200s; run dielbd as root",
                     host_capabilities_text(missing).text);
}

static void log_start(const struct model *model)
{
    for (size_t i = 0; i < model->survey.port_count; i++) {
        const struct host_link *link = &model->survey.ports[i].link;
        bool native = dataplane_attachment(model->dataplane, link->ifindex) == HOST_XDP_NATIVE;

        log_info("%s: XDP in %s mode", link->name, native ? "native" : "generic");
    }
    log_flush();
    log_info("dielbd " DIELB_VERSION " is running with %zu service%s%s", model->service_count,
             model->service_count == 1 ? "" : "s",
             dataplane_adopted(model->dataplane) ? ", and has taken over the flows it found" : "");
}

static int start(struct process *process, const struct serve_paths *paths, struct error *error)
{
    struct config *config;
    int code = config_load(paths->config, &config, error);

    if (code < 0)
        return code;
    code = require(survey_capabilities(config), error);
    if (code == 0)
        code = commands_open(paths->socket, &process->commands, error);
    if (code < 0) {
        config_free(config);
        return code;
    }
    return balancer_open(&process->balancer, config, paths->pin_dir, error);
}

int serve(const struct serve_paths *paths, struct error *error)
{
    struct ev_loop *loop = ev_default_loop(EVFLAG_NOENV);

    if (!loop)
        return error_set(error, -ENOSYS, "cannot make an event loop");
    struct process *process = NEW(struct process);

    process->balancer.loop = loop;
    process->balancer.config_path = paths->config;
    process->balancer.extras = (struct balancer_extras){apply_extras, process};
    files_raise_limit(); /* each check in flight holds a descriptor */
    watch_signals(process);

    int code = start(process, paths, error);
    if (code == 0) {
        commands_serve(process->commands, loop, &process->balancer);
        log_start(&process->balancer.model);
        sd_notify(0, "READY=1");
        ev_run(loop, 0);
        sd_notify(0, "STOPPING=1");
    }
    exporter_close(process->exporter);
    commands_close(process->commands);
    balancer_close(&process->balancer);
    ev_loop_destroy(loop);
    free(process);
    log_flush();
    if (code == 0)
        log_info("dielbd has stopped; forwarding goes on, without health checks, until it starts "
                 "again or 'dielbd --unload' is run");
    return code;
}

int serve_unload(const char *pin_dir, struct error *error)
{
    struct host *host = NULL;
    int code = require(HOST_CAPABILITY(CAP_BPF) | HOST_CAPABILITY(CAP_NET_ADMIN), error);

    if (code == 0)
        code = host_open(&host, error);
    if (code == 0)
        code = dataplane_unload(pin_dir, host, error);
    if (code > 0)
        monitors_remove_stand_ins(host);
    host_close(host);
    if (code >= 0)
        log_info(code ? "unloaded %s" : "nothing is loaded in %s", pin_dir);
    return code;
}
