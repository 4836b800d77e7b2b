/* The operating system's interface on Linux, Android and other POSIX systems. */
#include "base/hash.h"
#include "base/os/os.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

_Static_assert(TX_MAX_PATH >= PATH_MAX, "realpath may write PATH_MAX bytes");

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define CACHES "Library/Caches"
#else
#define CACHES ".cache"
#endif

enum { MOST_BYTES_A_CALL = 1 << 30, NANOSECONDS = 1000000000 };

/* ---- The process ---- */

double tx_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* The time is there because in a container every start has the same process number. */
uint64_t tx_os_entropy(void)
{
    static atomic_uint calls;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const uint64_t circumstances[] = { (uint64_t)now.tv_sec, (uint64_t)now.tv_nsec, (uint64_t)getpid(),
                                       (uintptr_t)&now, atomic_fetch_add(&calls, 1) };
    return tx_hash_bytes(0, circumstances, sizeof circumstances);
}

const char *tx_os_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

size_t tx_os_processors(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 1 ? (size_t)count : 1;
}

tx_os_text tx_os_kernel_release(void)
{
    tx_os_text release = { "" };
    struct utsname system;
    if (uname(&system) == 0)
        (void)snprintf(release.text, sizeof release.text, "%.100s", system.release);
    return release;
}

tx_os_text tx_os_reason(int error_number)
{
    tx_os_text reason = { "unknown error" };
    (void)strerror_r(error_number, reason.text, sizeof reason.text);
    return reason;
}

bool tx_os_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return pthread_atfork(before, in_parent, in_child) == 0;
}

void *tx_os_library(const char *name)
{
    return dlopen(name, RTLD_LAZY | RTLD_LOCAL);
}

void *tx_os_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}

/* ---- Threads ---- */

void tx_lock_take(tx_lock *lock)
{
    pthread_mutex_lock(lock);
}

void tx_lock_give(tx_lock *lock)
{
    pthread_mutex_unlock(lock);
}

void tx_condition_wait(tx_condition *condition, tx_lock *held)
{
    pthread_cond_wait(condition, held);
}

void tx_condition_wake_one(tx_condition *condition)
{
    pthread_cond_signal(condition);
}

void tx_condition_wake_all(tx_condition *condition)
{
    pthread_cond_broadcast(condition);
}

void tx_call_once(tx_once *once, void (*function)(void))
{
    pthread_once(once, function);
}

static void *enter_thread(void *context)
{
    const tx_os_thread *thread = context;
    thread->run(thread->context);
    return NULL;
}

bool tx_os_thread_start(tx_os_thread *thread, size_t stack_bytes)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool started = pthread_attr_setstacksize(&attributes, stack_bytes) == 0 &&
                   pthread_create(&thread->handle, &attributes, enter_thread, thread) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

void tx_os_thread_join(tx_os_thread *thread)
{
    pthread_join(thread->handle, NULL);
}

void tx_os_yield(void)
{
    sched_yield();
}

/* ---- Files ---- */

int tx_os_open(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

void tx_os_close(int file)
{
    close(file);
}

static tx_file_facts facts_of(const struct stat *info)
{
    uint64_t modified = (uint64_t)info->st_mtim.tv_sec * NANOSECONDS + (uint64_t)info->st_mtim.tv_nsec;
    return (tx_file_facts){ (uint64_t)info->st_size, (int64_t)modified, S_ISREG(info->st_mode) };
}

bool tx_os_examine(int file, tx_file_facts *out)
{
    struct stat info;
    if (fstat(file, &info) != 0)
        return false;
    *out = facts_of(&info);
    return true;
}

static size_t one_call(size_t size)
{
    return size < MOST_BYTES_A_CALL ? size : MOST_BYTES_A_CALL;
}

int64_t tx_os_read(int file, uint64_t offset, void *out, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(file, (char *)out + done, one_call(size - done), (off_t)(offset + done));
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return -1;
        done += count > 0 ? (size_t)count : 0;
    }
    return (int64_t)done;
}

void tx_os_touch(int file)
{
    (void)futimens(file, NULL);
}

int tx_os_create(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

int tx_os_create_like(const char *path, const char *like)
{
    struct stat old;
    if (stat(like, &old) != 0)
        return tx_os_create(path);
    errno = S_ISDIR(old.st_mode) ? EISDIR : EINVAL;
    int file = S_ISREG(old.st_mode) && access(like, W_OK) == 0
                   ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                   : -1;
    if (file < 0)
        return -1;
    bool has_group = fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, (uid_t)-1, old.st_gid) == 0;
    (void)fchmod(file, old.st_mode & (has_group ? 0777 : 0707));
    return file;
}

bool tx_os_write(int file, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)data + done, one_call(size - done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

bool tx_os_seal(int file)
{
    return close(file) == 0;
}

bool tx_os_rename(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

void tx_os_remove(const char *path)
{
    (void)unlink(path);
}

void tx_os_make_parents(const char *path)
{
    char folder[TX_MAX_PATH];
    for (const char *slash = path; *path && (slash = strchr(slash + 1, '/'));) {
        (void)snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        (void)mkdir(folder, 0755);
    }
}

bool tx_os_make_temporary_folder(char out[TX_MAX_PATH])
{
    const char *parent = getenv("TMPDIR");
    return snprintf(out, TX_MAX_PATH, "%s/texelrt-XXXXXX", parent && *parent ? parent : "/tmp") <
               TX_MAX_PATH &&
           mkdtemp(out);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

void tx_os_remove_folder(const char *folder)
{
    enum { OPEN_FOLDERS = 8 };
    (void)nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

bool tx_os_resolve(const char *path, char out[TX_MAX_PATH])
{
    return realpath(path, out) != NULL;
}

void tx_os_list(const char *folder,
                bool (*visit)(void *context, const char *name, const tx_file_facts *facts), void *context)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    int descriptor = dirfd(entries);
    for (const struct dirent *entry; descriptor >= 0 && (entry = readdir(entries));) {
        struct stat info;
        if (fstatat(descriptor, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        const tx_file_facts facts = facts_of(&info);
        if (!visit(context, entry->d_name, &facts))
            break;
    }
    closedir(entries);
}

const char *tx_os_cache_home(tx_arena *arena)
{
    const char *home = getenv("XDG_CACHE_HOME");
    if (home && *home == '/')
        return home;
    home = getenv("HOME");
    return home && *home ? tx_arena_format(arena, "%s/" CACHES, home) : NULL;
}
