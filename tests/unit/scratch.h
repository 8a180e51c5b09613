/* Files in a temporary folder that stands for a machine's root. Include it after cmocka.h. */
#pragma once

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Writes `text` and a newline, and makes the folders on the way. */
static inline void scratch_put(const char *root, const char *name, const char *text)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }

    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
}

static inline int scratch_remove_entry(const char *path, const struct stat *status, int type,
                                       struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static inline int scratch_remove(const char *root)
{
    return nftw(root, scratch_remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
