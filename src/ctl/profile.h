/* The second form of `dielbctl profile`. */
#pragma once

#include "ctl/command.h"

/* Shows the first `rows` functions, or all for 0. Returns an exit status. */
int profile_compare(const struct invocation *invocation, unsigned long rows);
