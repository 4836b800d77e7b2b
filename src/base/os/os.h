/* All that the library asks of the operating system beyond C11. Paths are UTF-8. A function that fails leaves
 * the reason in errno. */
#ifndef TX_BASE_OS_OS_H
#define TX_BASE_OS_OS_H

#include "base/arena.h"

#ifdef _WIN32
#define TX_PATH_SEPARATORS "/\\"
enum { TX_OS_FORKS = false };
#else
#include <pthread.h>
#define TX_PATH_SEPARATORS "/"
enum { TX_OS_FORKS = true };
#endif

enum { TX_MAX_PATH = 4096 };

/* ---- The process ---- */

/* A clock that never goes back, for budgets and bounds. */
double tx_seconds(void);

/* Differs from call to call and from process to process. It is no secret. */
uint64_t tx_os_entropy(void);

size_t tx_os_processors(void);

/* Of the environment; NULL if it is empty or not set. Valid until the thread asks for another. */
const char *tx_os_variable(const char *name);

typedef struct {
    char text[128];
} tx_os_text;

tx_os_text tx_os_kernel_release(void);
tx_os_text tx_os_reason(int error_number);

/* Has the three called around each later fork: before it, then in the parent and in the child. Any may be
 * NULL. */
bool tx_os_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* A library stays open for good. The name NULL stands for all that has been preloaded. */
void *tx_os_library(const char *name);
void *tx_os_symbol(void *library, const char *name);

/* ---- Other processes ---- */

/* The path of a program that is installed with the library. Failing that its name, to be sought in PATH. */
void tx_os_find_program(const char *name, char out[TX_MAX_PATH]);

/* Starts a program that calls tx_os_detach, with no output, and gives a channel to it or -1. */
int tx_os_start_program(const char *path);

/* For such a program: makes it nobody's child, so that it can outlive its starter and holds none of its
 * files. False if it was started in another way. */
enum { TX_OS_OWN_CHANNEL = 0 };
bool tx_os_detach(void);
void tx_os_lower_priority(void);

/* Calls a function in a copy of this process, and waits. False if that has crashed. Only with TX_OS_FORKS. */
bool tx_os_call_apart(void (*function)(void *context), void *context);

/* Of the environment. No other thread may be reading that. */
void tx_os_set_variable(const char *name, const char *value);

/* These fail once the other end is closed. */
bool tx_os_send(int channel, const void *data, size_t size);
bool tx_os_receive(int channel, void *out, size_t size);

/* Whether, within that time, the channel has something to receive or is closed. */
bool tx_os_await(int channel, double seconds);
void tx_os_sleep(double seconds);

/* An empty file that stands for a lock of each number. A process's locks end with it, and it takes each only
 * once. Where locking does not work, every try succeeds. */
int tx_os_open_locks(const char *path);
bool tx_os_try_lock(int file, uint64_t number);
void tx_os_unlock(int file, uint64_t number);
bool tx_os_is_deleted(int file);

/* ---- Threads. Work goes to base/tasks.h, which alone starts them. ---- */

/* These three need no release. Each starts from its initialiser: `(tx_lock)TX_LOCK_INIT`. */
#ifdef _WIN32
typedef struct {
    void *state;
} tx_lock, tx_condition, tx_once;
typedef void *tx_thread_handle;
#define TX_LOCK_INIT                                                                                         \
    {                                                                                                        \
        0                                                                                                    \
    }
#define TX_CONDITION_INIT                                                                                    \
    {                                                                                                        \
        0                                                                                                    \
    }
#define TX_ONCE_INIT                                                                                         \
    {                                                                                                        \
        0                                                                                                    \
    }
#else
typedef pthread_t tx_thread_handle;
typedef pthread_mutex_t tx_lock;
typedef pthread_cond_t tx_condition;
typedef pthread_once_t tx_once;
#define TX_LOCK_INIT PTHREAD_MUTEX_INITIALIZER
#define TX_CONDITION_INIT PTHREAD_COND_INITIALIZER
#define TX_ONCE_INIT PTHREAD_ONCE_INIT
#endif

void tx_lock_take(tx_lock *lock);
void tx_lock_give(tx_lock *lock);
void tx_condition_wait(tx_condition *condition, tx_lock *held);
void tx_condition_wake_one(tx_condition *condition);
void tx_condition_wake_all(tx_condition *condition);
void tx_call_once(tx_once *once, void (*function)(void));

typedef struct {
    tx_thread_handle handle;
    void (*run)(void *context);
    void *context;
} tx_os_thread;

/* The caller sets `run` and `context`, and keeps the struct in place until it has joined the thread. */
bool tx_os_thread_start(tx_os_thread *thread, size_t stack_bytes);
void tx_os_thread_join(tx_os_thread *thread);
void tx_os_yield(void);

/* ---- Files ---- */

typedef struct {
    uint64_t size;
    int64_t modified_ns;
    bool is_regular;
} tx_file_facts;

/* For reading, without waiting for the writer of a pipe. Gives a descriptor, or -1. */
int tx_os_open(const char *path);
void tx_os_close(int file);
bool tx_os_examine(int file, tx_file_facts *out);

/* Gives how many bytes it read, which is less than `size` only at the file's end, or -1. Any thread may. */
int64_t tx_os_read(int file, uint64_t offset, void *out, size_t size);

/* Sets the time of modification to now, if the process may. */
void tx_os_touch(int file);

/* A new file for writing; it fails if the path exists. Close it by tx_os_seal. */
int tx_os_create(const char *path);
/* The same, to replace a regular file, if there is one at `like`. It gets its owner and permissions. */
int tx_os_create_like(const char *path, const char *like);
bool tx_os_write(int file, const void *data, size_t size);
bool tx_os_seal(int file);

/* In one step, also over an existing file. */
bool tx_os_rename(const char *from, const char *to);
void tx_os_remove(const char *path);

/* Makes each folder on the way to a file, as far as it can. */
void tx_os_make_parents(const char *path);

/* A new folder that only this user can read. */
bool tx_os_make_temporary_folder(char out[TX_MAX_PATH]);
void tx_os_remove_folder(const char *folder);

/* The absolute path with all links followed, and with '/' between its parts. */
bool tx_os_resolve(const char *path, char out[TX_MAX_PATH]);

/* Visits a folder's entries without following links, until `visit` returns false. */
void tx_os_list(const char *folder,
                bool (*visit)(void *context, const char *name, const tx_file_facts *facts), void *context);

/* Where the user's programs keep their caches; NULL if there is no such place. */
const char *tx_os_cache_home(tx_arena *arena);

#endif
