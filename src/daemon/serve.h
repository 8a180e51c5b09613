#pragma once

#include "base/error.h"

struct serve_paths {
    const char *config, *socket, *pin_dir;
};

/* Runs the daemon until it is told to stop. */
int serve(const struct serve_paths *paths, struct error *error);
int serve_unload(const char *pin_dir, struct error *error);
