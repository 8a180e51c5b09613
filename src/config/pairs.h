/* Checks that need the whole file: each listen address against each target that can serve it. */
#pragma once

#include "config/keys.h"

int pairs_check(const struct reading *reading, const struct config *config);
