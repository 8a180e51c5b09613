#include "dataplane/store.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "dielb/state.h"

#define SYSTEM_BPFFS "/sys/fs/bpf"
#define MOUNT_MARK "own_mount" /* a folder that says that we mounted the top folder itself */
/* A layout is renamed to this first, so that a removal that is cut short leaves no half of one. */
#define RUBBISH "removed"

static bool is_bpffs(const char *path)
{
    struct statfs status;

    return statfs(path, &status) == 0 && status.f_type == BPF_FS_MAGIC;
}

static bool is_below_system_bpffs(const char *path)
{
    return strncmp(path, SYSTEM_BPFFS "/", sizeof(SYSTEM_BPFFS)) == 0;
}

static const char *mount_point(const struct store *store)
{
    return is_below_system_bpffs(store->top) ? SYSTEM_BPFFS : store->top;
}

static struct store_path beside_layouts(const struct store *store, const char *name)
{
    struct store_path path;

    snprintf(path.text, sizeof(path.text), "%s/%s", store->top, name);
    return path;
}

static int mount_bpffs(struct store *store, struct error *error)
{
    const char *point = mount_point(store);

    if (is_bpffs(point))
        return 0;
    if (mount("bpf", point, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") != 0)
        return error_system(error, -errno, "cannot mount a BPF file system on %s", point);
    store->mounted = true;
    if (point == store->top)
        mkdir(beside_layouts(store, MOUNT_MARK).text, 0700);
    return 0;
}

static int make_top(struct store *store, struct error *error)
{
    bool below_system = is_below_system_bpffs(store->top);
    int code = below_system ? mount_bpffs(store, error) : 0;

    if (code < 0)
        return code;
    store->made_top = mkdir(store->top, 0700) == 0;
    if (!store->made_top && errno != EEXIST)
        return error_system(error, -errno, "cannot make %s", store->top);
    return below_system ? 0 : mount_bpffs(store, error);
}

static void undo_top(struct store *store)
{
    bool own_mount = store->mounted && !is_below_system_bpffs(store->top);

    if (own_mount)
        umount2(store->top, MNT_DETACH);
    if (store->made_top)
        rmdir(store->top);
    if (store->mounted && !own_mount)
        umount(SYSTEM_BPFFS);
}

int store_lock(struct store *store, const char *top, bool make, struct error *error)
{
    *store = (struct store){.top = memory_string(top), .lock = -1};
    int code = make ? make_top(store, error) : 0;

    if (code == 0 && (store->lock = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        code = error_system(error, -errno, "cannot open %s", top);
    /* Nothing but pinned objects is ever removed. */
    if (code == 0 && !is_bpffs(top))
        code = error_set(error, -ENOENT, "%s is not on a BPF file system", top);
    if (code == 0 && flock(store->lock, LOCK_EX | LOCK_NB) != 0) {
        store->made_top = store->mounted = false;
        code = error_set(error, -EBUSY, "another dielbd is running on %s; stop it first", top);
    }
    if (code < 0) {
        undo_top(store);
        store_unlock(store);
    }
    return code;
}

void store_unlock(struct store *store)
{
    if (store->lock >= 0)
        close(store->lock);
    free(store->top);
    free(store->folder);
    *store = (struct store){.lock = -1};
}

/* The numbers of the entries of `folder` that are named `prefix` and a number. */
static size_t list_numbered(const char *folder, const char *prefix, uint32_t *numbers, size_t most)
{
    DIR *entries = opendir(folder);
    size_t length = strlen(prefix);
    size_t count = 0;

    for (struct dirent *entry; entries && count < most && (entry = readdir(entries));) {
        const char *digits = entry->d_name + length;

        if (strncmp(entry->d_name, prefix, length) == 0 && *digits &&
            !digits[strspn(digits, "0123456789")])
            numbers[count++] = (uint32_t)strtoul(digits, NULL, 10);
    }
    if (entries)
        closedir(entries);
    return count;
}

size_t store_list(const struct store *store, const char *prefix, uint32_t *numbers, size_t most)
{
    return list_numbered(store->folder, prefix, numbers, most);
}

static void choose_layout(struct store *store, uint32_t version)
{
    char folder[PATH_MAX];

    snprintf(folder, sizeof(folder), "%s/v%u", store->top, version);
    free(store->folder);
    store->folder = memory_string(folder);
}

enum {
    MOST_LAYOUTS = 16
};

int store_enter(struct store *store, struct error *error)
{
    uint32_t versions[MOST_LAYOUTS];
    size_t count = list_numbered(store->top, "v", versions, COUNT_OF(versions));

    for (size_t i = 0; i < count; i++) {
        if (versions[i] != STATE_VERSION)
            return error_set(error, -EPROTO,
                             "%s holds state of layout %u, and this dielbd knows layout %u; it "
                             "was left running. Start the release that made it, or end it with "
                             "dielbd --unload",
                             store->top, versions[i], STATE_VERSION);
    }
    choose_layout(store, STATE_VERSION);
    if (mkdir(store->folder, 0700) != 0 && errno != EEXIST)
        return error_system(error, -errno, "cannot make %s", store->folder);
    return 0;
}

size_t store_visit_layouts(struct store *store, void (*visit)(const struct store *, void *),
                           void *context)
{
    uint32_t versions[MOST_LAYOUTS];
    size_t count = list_numbered(store->top, "v", versions, COUNT_OF(versions));

    for (size_t i = 0; i < count; i++) {
        choose_layout(store, versions[i]);
        visit(store, context);
    }
    return count;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static int remove_rubbish(const struct store *store)
{
    int result = nftw(beside_layouts(store, RUBBISH).text, remove_entry, 4, FTW_DEPTH | FTW_PHYS);

    return result == 0 || errno == ENOENT ? 0 : -errno;
}

static void remove_layout(const struct store *store, void *context)
{
    int *code = context;

    if (*code == 0 && rename(store->folder, beside_layouts(store, RUBBISH).text) != 0)
        *code = -errno;
    *code = *code ?: remove_rubbish(store);
}

int store_remove(struct store *store, struct error *error)
{
    int code = remove_rubbish(store);

    store_visit_layouts(store, remove_layout, &code);
    if (code < 0)
        return error_system(error, code, "cannot empty %s", store->top);
    store->mounted |= rmdir(beside_layouts(store, MOUNT_MARK).text) == 0;
    undo_top(store);
    return 0;
}

struct store_path store_path(const struct store *store, const char *format, ...)
{
    struct store_path path;
    int length = snprintf(path.text, sizeof(path.text) - NAME_MAX, "%s/", store->folder);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path.text + strnlen(path.text, length), NAME_MAX, format, arguments);
    va_end(arguments);
    return path;
}

int store_pin(const struct store *store, int fd, const char *name, struct error *error)
{
    struct store_path aside = store_path(store, "aside");
    struct store_path path = store_path(store, "%s", name);

    unlink(aside.text);
    if (bpf_obj_pin(fd, aside.text) != 0 || rename(aside.text, path.text) != 0)
        return error_system(error, -errno, "cannot pin %s", path.text);
    return 0;
}

int mapping_adopt(struct mapping *mapping, int fd, struct error *error)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);

    *mapping = (struct mapping){.fd = fd};
    int code = bpf_obj_get_info_by_fd(fd, &info, &size);

    mapping->entries = info.max_entries;
    mapping->value_size = info.value_size;
    mapping->id = info.id;
    if (code == 0 && info.map_flags & BPF_F_MMAPABLE) {
        mapping->size = (size_t)info.max_entries * info.value_size;
        void *memory = mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

        if (memory == MAP_FAILED)
            code = -errno;
        else
            mapping->memory = memory;
    }
    if (code == 0)
        return 0;
    mapping_close(mapping);
    return error_system(error, code, "cannot read the map %s", info.name);
}

int mapping_open(struct mapping *mapping, const struct store *store, const char *name,
                 struct error *error)
{
    struct store_path path = store_path(store, "%s", name);
    int fd = bpf_obj_get(path.text);

    *mapping = NO_MAPPING;
    if (fd >= 0)
        return mapping_adopt(mapping, fd, error);
    return fd == -ENOENT ? 0 : error_system(error, fd, "cannot open %s", path.text);
}

void mapping_close(struct mapping *mapping)
{
    if (mapping->memory)
        munmap(mapping->memory, mapping->size);
    if (mapping->fd >= 0)
        close(mapping->fd);
    *mapping = NO_MAPPING;
}
