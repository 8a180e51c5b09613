/* Listening sockets as sock_diag reports them: nothing of their workers. */
#pragma once

#include "probe/listeners.h"

/*
 * Orders them as listeners_match needs, and wholly, so that two lists can be merged.
 * The caller frees `*items`.
 */
int sockets_list(const uint16_t *ports, size_t port_count, struct listener **items, size_t *count,
                 struct error *error);
int sockets_compare(const struct listener *a, const struct listener *b);
