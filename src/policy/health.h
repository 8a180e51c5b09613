/* Check results in, up or down out, with hysteresis. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum health_state {
    HEALTH_UNKNOWN,
    HEALTH_UP,
    HEALTH_DOWN
};

/* Starts as zeros. The layout is fixed, so that it can outlive the daemon in a map. */
struct health {
    uint16_t state;  /* enum health_state */
    uint16_t streak; /* results in a row that contradict the state */
};

/* True if the state changed. From HEALTH_UNKNOWN the first result decides. */
bool health_record(struct health *health, bool passed, uint32_t fall, uint32_t rise);
