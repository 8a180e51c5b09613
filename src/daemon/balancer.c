/* Starting, and taking a config: everything that can fail comes before anything changes. */
#include "daemon/running.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/compose.h"
#include "daemon/wiring.h"
#include "host/firewall.h"
#include "host/privilege.h"

static int prepare(struct model *model, const struct config *config, const struct survey *survey,
                   struct error *error)
{
    struct dataplane_needs needs = survey_needs(survey, config);
    int accounts = model_count_accounts(model, config, survey, error);

    if (accounts < 0)
        return accounts;
    needs.accounts = accounts;
    return dataplane_prepare(model->dataplane, &needs, error);
}

static int commit(struct balancer *balancer, struct error *error)
{
    struct model *model = &balancer->model;

    wiring_front(model);
    wiring_local(model);
    sensors_read(&balancer->sensors, model);
    return dataplane_commit(model->dataplane, compose(model, clock_ms()), error);
}

int balancer_follow_devices(struct balancer *balancer, struct error *error)
{
    struct model *model = &balancer->model;
    int code = survey_refresh(&model->survey, model->config, model->host, error);

    if (code == 0)
        code = prepare(model, model->config, &model->survey, error);
    return code < 0 ? code : commit(balancer, error);
}

int balancer_publish(struct balancer *balancer, struct error *error)
{
    ev_timer_stop(balancer->loop, &balancer->publish_soon);
    return dataplane_publish(balancer->model.dataplane, compose(&balancer->model, clock_ms()),
                             error);
}

/* Takes `config` and `survey` over. */
static int apply(struct balancer *balancer, struct config *config, struct survey *survey,
                 struct error *error)
{
    const struct balancer_extras *extras = &balancer->extras;
    struct model *model = &balancer->model;
    int code = prepare(model, config, survey, error);

    if (code == 0) {
        code = extras->apply(extras->context, config, error);
        if (code < 0)
            dataplane_abandon(model->dataplane);
    }
    if (code < 0) {
        survey_free(survey);
        config_free(config);
        return code;
    }
    model_adopt(model, config, survey);
    /* The dies that a file adds may be all that it has, so the plan waits to know them. */
    sensors_scan(&balancer->sensors, model, true);
    code = commit(balancer, error);
    upkeep_pause_resize(balancer);
    /* Only a kernel that is out of memory fails this late, and the old config is gone. */
    if (code < 0)
        upkeep_retry_devices(balancer);
    return code;
}

static void warn_of_firewall(const struct config *config)
{
    struct host_firewall firewall;
    struct error ignored;

    for (size_t i = 0; i < config->service_count; i++) {
        if (config->services[i].mode == MODE_LOCAL)
            continue;
        if (host_firewall(&firewall, &ignored) == 0 && firewall.chains)
            log_warning("firewall rules (%s) do not apply to '%s' or other forwarded services: XDP "
                        "comes before netfilter. Use allow and deny for them",
                        firewall.text, config->services[i].name);
        return;
    }
}

static int open_state(struct balancer *balancer, const char *pin_dir, struct error *error)
{
    struct model *model = &balancer->model;
    int code = dataplane_open(pin_dir, model->host, sizeof(struct roster_records),
                              &model->dataplane, error);

    if (code < 0)
        return code;
    roster_open(&model->roster, model->dataplane);
    model->monitors = (struct monitors){.roster = &model->roster,
                                        .host = model->host,
                                        .changed = upkeep_publish_soon,
                                        .context = balancer};
    return monitors_open(&model->monitors, balancer->loop, error);
}

int balancer_open(struct balancer *balancer, struct config *config, const char *pin_dir,
                  struct error *error)
{
    struct model *model = &balancer->model;
    struct survey survey = {0};
    /* Changes to the host are watched for from before the first look at it. */
    int code = upkeep_start(balancer, error);

    if (code == 0)
        code = host_open(&model->host, error);
    if (code == 0)
        code = survey_take(&survey, config, balancer->config_path, model->host, error);
    if (code == 0)
        code = open_state(balancer, pin_dir, error);
    if (code < 0) {
        survey_free(&survey);
        config_free(config);
        return code;
    }
    code = apply(balancer, config, &survey, error);
    if (code < 0)
        return code;
    balancer->last_reload_successful = true;
    alarms_check(&balancer->alarms, model);
    warn_of_firewall(config);
    return 0;
}

void balancer_close(struct balancer *balancer)
{
    struct model *model = &balancer->model;

    upkeep_stop(balancer);
    model_clear(model);
    monitors_close(&model->monitors);
    sensors_close(&balancer->sensors);
    roster_close(&model->roster);
    dataplane_close(model->dataplane);
    host_close(model->host);
}

int balancer_ask_for_restart(uint64_t missing, struct error *error)
{
    return error_set(error, -EPERM,
                     "the new config needs %.200s, which this dielbd has given up; restart it, "
                     "which breaks no connection",
                     host_capabilities_text(missing).text);
}

static int reload(struct balancer *balancer, struct error *error)
{
    struct config *config;
    struct survey survey;
    int code = config_load(balancer->config_path, &config, error);

    if (code < 0)
        return code;
    uint64_t missing = host_missing_capabilities(survey_capabilities(config));

    code = missing ? balancer_ask_for_restart(missing, error) : 0;
    if (code == 0)
        code = survey_take(&survey, config, balancer->config_path, balancer->model.host, error);
    if (code == 0)
        return apply(balancer, config, &survey, error);
    config_free(config);
    return code;
}

int balancer_reload(struct balancer *balancer, struct error *error)
{
    int code = reload(balancer, error);

    balancer->last_reload_successful = code == 0;
    if (code < 0) {
        log_error("reload failed: %s", error->text);
        return code;
    }
    log_flush();
    log_info("reloaded %s", balancer->config_path);
    return 0;
}
