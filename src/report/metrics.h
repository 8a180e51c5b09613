/*
 * Prometheus text. With 16,000 dies it is some 50 MB, so the numbers are copied at once and the
 * text is made piece by piece, as fast as the reader takes it.
 */
#pragma once

#include "report/buffer.h"
#include "report/snapshot.h"

struct metrics;

/* Keeps nothing of `snapshot`. */
struct metrics *metrics_open(const struct snapshot *snapshot);
/* Adds the next piece. False if that was the last. */
bool metrics_next(struct metrics *metrics, struct buffer *out);
void metrics_close(struct metrics *metrics);
