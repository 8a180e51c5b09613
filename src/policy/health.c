#include "policy/health.h"

bool health_record(struct health *health, bool passed, uint32_t fall, uint32_t rise)
{
    enum health_state seen = passed ? HEALTH_UP : HEALTH_DOWN;

    if (health->state == seen) {
        health->streak = 0;
        return false;
    }
    if (health->state != HEALTH_UNKNOWN && ++health->streak < (passed ? rise : fall))
        return false;
    *health = (struct health){.state = seen};
    return true;
}
