#include "daemon/running.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/judge.h"
#include "daemon/wiring.h"
#include "dataplane/readings.h"
#include "dataplane/routes.h"
#include "host/neighbour.h"
#include "host/watch.h"

enum {
    PUBLISH_DELAY_MS = 20, /* lets a burst of check results share one plan */
    NEIGHBOUR_INTERVAL_MS = 2000,
    ROUTE_INTERVAL_MS = 1000, /* a routing daemon may change routes without pause */
    RESIZE_PAUSE_MS = 100,
    RESIZE_RETRY_MS = 10000,
    DEVICE_RETRY_MS = 5000,
    WEIGHING_BUDGET_MS = 20,
};

void upkeep_publish_soon(void *context)
{
    struct balancer *balancer = context;

    if (ev_is_active(&balancer->publish_soon))
        return;
    ev_timer_set(&balancer->publish_soon, PUBLISH_DELAY_MS / 1e3, 0);
    ev_timer_start(balancer->loop, &balancer->publish_soon);
}

static void publish_now(struct balancer *balancer)
{
    struct error error;

    if (balancer_publish(balancer, &error) < 0)
        log_error("%s", error.text);
}

static void on_publish(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop;
    (void)events;
    publish_now(timer->data);
}

/* Where a tick is too short for every service, the next one goes on from there. */
static void weigh(struct balancer *balancer, uint64_t now_ms)
{
    struct model *model = &balancer->model;

    for (size_t done = 0; done < model->service_count; done++) {
        balancer->next_weighed = (balancer->next_weighed + 1) % model->service_count;
        if (judge_weights(&model->services[balancer->next_weighed], now_ms))
            upkeep_publish_soon(balancer);
        if (clock_ms() - now_ms > WEIGHING_BUDGET_MS)
            break;
    }
}

void upkeep_retry_devices(struct balancer *balancer)
{
    balancer->device_retry_ms = clock_ms() + DEVICE_RETRY_MS;
}

static void follow_host(struct balancer *balancer, uint64_t now_ms)
{
    bool retry = balancer->device_retry_ms && now_ms >= balancer->device_retry_ms;
    struct error error;

    if (retry || balancer->host_changes & (HOST_CHANGED_LINKS | HOST_CHANGED_ADDRESSES)) {
        balancer->host_changes = 0;
        balancer->device_retry_ms = 0;
        if (balancer_follow_devices(balancer, &error) < 0) {
            log_error("%s", error.text);
            upkeep_retry_devices(balancer);
        }
    } else if (balancer->host_changes && now_ms >= balancer->next_route_check_ms) {
        balancer->host_changes = 0;
        balancer->next_route_check_ms = now_ms + ROUTE_INTERVAL_MS;
        wiring_front(&balancer->model);
        publish_now(balancer);
    }
}

void upkeep_pause_resize(struct balancer *balancer)
{
    balancer->next_resize_step_ms = clock_ms() + RESIZE_PAUSE_MS;
}

static void resize(struct balancer *balancer, uint64_t now_ms)
{
    struct error error;

    if (now_ms < balancer->next_resize_step_ms)
        return;
    int result = dataplane_maintain(balancer->model.dataplane, &error);
    upkeep_pause_resize(balancer);
    if (result > 0)
        log_info("the flow table is resized for max-flows %u", balancer->model.config->max_flows);
    if (result < 0) {
        log_error("resizing the flow table: %s", error.text);
        balancer->next_resize_step_ms = now_ms + RESIZE_RETRY_MS;
    }
}

static void refresh_neighbour(void *host, int ifindex, const struct address *address)
{
    host_neighbour_reprobe(host, ifindex, address);
}

static bool is_due(const struct balancer *balancer, unsigned interval_ms)
{
    return balancer->ticks % (interval_ms / WEIGHTS_TICK_MS) == 0;
}

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct balancer *balancer = timer->data;
    struct model *model = &balancer->model;
    uint64_t now_ms = clock_ms();

    (void)loop;
    (void)events;
    balancer->ticks++;
    weigh(balancer, now_ms);
    balancer_pump_traces(balancer);
    follow_host(balancer, now_ms);
    resize(balancer, now_ms);
    routes_maintain(model->dataplane, now_ms);
    if (reclaim_step(&balancer->reclaim, &model->roster, now_ms))
        publish_now(balancer);
    if (is_due(balancer, ALARM_INTERVAL_MS))
        alarms_check(&balancer->alarms, model);
    if (is_due(balancer, NEIGHBOUR_INTERVAL_MS))
        readings_take_neighbours(model->dataplane, refresh_neighbour, model->host);
}

static void on_scan(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct balancer *balancer = timer->data;

    (void)loop;
    (void)events;
    if (sensors_scan(&balancer->sensors, &balancer->model, false)) {
        wiring_local(&balancer->model);
        publish_now(balancer);
    }
    sensors_read(&balancer->sensors, &balancer->model);
}

static void on_host_event(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct balancer *balancer = watcher->data;

    (void)loop;
    (void)events;
    balancer->host_changes |= host_watch_drain(watcher->fd);
    routes_doubt(balancer->model.dataplane);
}

static void start_timer(struct balancer *balancer, ev_timer *timer,
                        void (*callback)(struct ev_loop *, ev_timer *, int), unsigned interval_ms)
{
    ev_timer_init(timer, callback, interval_ms / 1e3, interval_ms / 1e3);
    timer->data = balancer;
    if (interval_ms)
        ev_timer_start(balancer->loop, timer);
}

int upkeep_start(struct balancer *balancer, struct error *error)
{
    int fd = host_watch_open(error);

    if (fd < 0)
        return fd;
    ev_io_init(&balancer->host_events, on_host_event, fd, EV_READ);
    balancer->host_events.data = balancer;
    ev_io_start(balancer->loop, &balancer->host_events);
    start_timer(balancer, &balancer->tick, on_tick, WEIGHTS_TICK_MS);
    start_timer(balancer, &balancer->scan, on_scan, SENSORS_INTERVAL_MS);
    start_timer(balancer, &balancer->publish_soon, on_publish, 0);
    return 0;
}

void upkeep_stop(struct balancer *balancer)
{
    if (!ev_is_active(&balancer->host_events))
        return;
    ev_timer_stop(balancer->loop, &balancer->tick);
    ev_timer_stop(balancer->loop, &balancer->scan);
    ev_timer_stop(balancer->loop, &balancer->publish_soon);
    ev_io_stop(balancer->loop, &balancer->host_events);
    close(balancer->host_events.fd);
}
