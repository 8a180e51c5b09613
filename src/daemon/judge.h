/* Turns checks and readings into each die's state and weight, and says why. */
#pragma once

#include "daemon/model.h"

/* Decides which targets are usable, and logs each die whose state has changed. */
void judge_health(struct service *service);
/* Pushes the weights to the kernel. True if the plan should follow. */
bool judge_weights(struct service *service, uint64_t now_ms);

/* The weight that the service's policy goes by, on the scale that people see. */
uint32_t judge_shown_weight(const struct die *die);
const char *judge_target_detail(const struct target *target);
void judge_explain(const struct die *die, char *text, size_t size);
/* NULL if the service can be served. */
const char *judge_unready(const struct service *service);
