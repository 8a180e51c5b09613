/* From the model to the plan that the programs follow. */
#pragma once

#include "daemon/model.h"

/* Judges every service first. Afterwards retires the endpoints and checks that it did not need. */
struct draft *compose(struct model *model, uint64_t now_ms);
