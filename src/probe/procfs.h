/* Reading /proc and /sys, where anything may vanish between two calls. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#define PROCFS_PATH(index) __attribute__((format(printf, index, (index) + 1)))

/* NULL if it is not there. */
FILE *procfs_open(const char *format, ...) PROCFS_PATH(1);
DIR *procfs_list(const char *format, ...) PROCFS_PATH(1);
/* The start of a file, as a string. */
bool procfs_read(char *text, size_t size, const char *format, ...) PROCFS_PATH(3);

/* The next entry whose name is a number. Closes the list at its end, and accepts NULL. */
bool procfs_next(DIR **list, int *number);

struct procfs_descriptor {
    uint64_t socket_inode; /* 0 for anything else */
    bool is_epoll;
};

struct procfs_descriptor procfs_descriptor(pid_t pid, int fd);

struct procfs_thread {
    char state;          /* as ps shows it; 0 if the thread is gone */
    uint64_t started_ms; /* on CLOCK_BOOTTIME */
};

struct procfs_thread procfs_thread(pid_t pid, pid_t tid);
/* The number after `key` in `text`. */
bool procfs_number(const char *text, const char *key, int base, uint64_t *value);
