/* A failure in words, for the person who has to mend it. */
#pragma once

struct error {
    char text[512];
};

/* Both return `code`, a negative errno, so that a caller can `return error_set(...)`. */
int error_set(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Appends ": " and what `code` means. */
int error_system(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
