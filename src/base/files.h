#pragma once

#include <sys/types.h>

/* One read, as suits /proc and /sys. Gives the length or a negative errno; `text` is terminated. */
ssize_t files_read(const char *path, char *text, size_t size);
/* Lets the process open as many descriptors as its hard limit allows. */
void files_raise_limit(void);
