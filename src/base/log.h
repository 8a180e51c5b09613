/* One line per event on standard error, with a priority prefix when that is the journal. */
#pragma once

#include <syslog.h>

/* Control characters are escaped. Past a burst, lines are counted and the count is logged. */
void log_line(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Reports what was held back, and lets the next line through whatever the rate. */
void log_flush(void);

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
