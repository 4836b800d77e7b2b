/* Other processes on POSIX systems: starting one, talking to it, and locks between them. */
#undef _XOPEN_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for dladdr */
#include "base/os/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

enum { LOW_PRIORITY = 10, MOST_INHERITED_FILES = 1 << 16 };

static bool is_beside(const char *file, const char *folder, const char *name, char out[TX_MAX_PATH])
{
    char real[TX_MAX_PATH];
    if (!file || !strchr(file, '/') || !tx_os_resolve(file, real))
        return false;
    int length =
        snprintf(out, TX_MAX_PATH, "%.*s/%s%s", (int)(strrchr(real, '/') - real), real, folder, name);
    return length < TX_MAX_PATH && access(out, X_OK) == 0;
}

void tx_os_find_program(const char *name, char out[TX_MAX_PATH])
{
    static const char here;
    Dl_info library = { 0 };
    (void)dladdr(&here, &library);
    if (!is_beside(library.dli_fname, "", name, out) && !is_beside(library.dli_fname, "../bin/", name, out) &&
        !is_beside("/proc/self/exe", "", name, out))
        (void)snprintf(out, TX_MAX_PATH, "%s", name);
}

static bool spawn(const char *path, int channel)
{
#if defined(__ANDROID__) && __ANDROID_API__ < 28 /* which has no posix_spawn */
    (void)path, (void)channel;
    return false;
#else
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return false;
    char *arguments[] = { (char *)path, NULL };
    pid_t child;
    bool started = posix_spawn_file_actions_adddup2(&actions, channel, TX_OS_OWN_CHANNEL) == 0 &&
                   posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
                   posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO) == 0 &&
                   posix_spawnp(&child, path, &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    while (started && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return started;
#endif
}

static bool open_channel(int ends[2])
{
#ifdef SOCK_CLOEXEC
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
#else
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return false;
    (void)fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    (void)fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
#endif
}

int tx_os_start_program(const char *path)
{
    int ends[2];
    if (!open_channel(ends))
        return -1;
    bool started = spawn(path, ends[1]);
    close(ends[1]);
    if (!started)
        close(ends[0]);
    return started ? ends[0] : -1;
}

bool tx_os_detach(void)
{
    struct stat channel;
    if (fstat(TX_OS_OWN_CHANNEL, &channel) != 0 || !S_ISSOCK(channel.st_mode))
        return false;
    if (fork() != 0)
        _exit(0);
    (void)setsid();
    long most = sysconf(_SC_OPEN_MAX);
    for (int file = STDERR_FILENO + 1; file < most && file < MOST_INHERITED_FILES; file++)
        close(file);
    sigset_t none;
    sigemptyset(&none);
    (void)pthread_sigmask(SIG_SETMASK, &none, NULL);
    return true;
}

void tx_os_lower_priority(void)
{
    (void)setpriority(PRIO_PROCESS, 0, LOW_PRIORITY);
}

bool tx_os_call_apart(void (*function)(void *context), void *context)
{
    (void)signal(SIGCHLD, SIG_DFL); /* if the starter ignored it, there would be no status */
    pid_t child = fork();
    if (child == 0) {
        function(context);
        _exit(0);
    }
    int status = 1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}

void tx_os_set_variable(const char *name, const char *value)
{
    (void)setenv(name, value, 1);
}

/* ---- Channels ---- */

bool tx_os_send(int channel, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send(channel, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool tx_os_receive(int channel, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(channel, (char *)out + done, size - done);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool tx_os_await(int channel, double seconds)
{
    return poll(&(struct pollfd){ .fd = channel, .events = POLLIN }, 1, (int)(seconds * 1e3)) > 0;
}

void tx_os_sleep(double seconds)
{
    (void)tx_os_await(-1, seconds);
}

/* ---- Locks ---- */

int tx_os_open_locks(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
}

static bool set_lock(int file, uint64_t number, short type)
{
    struct flock range = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(number % INT64_MAX), .l_len = 1
    };
    return fcntl(file, F_SETLK, &range) == 0 || (errno != EACCES && errno != EAGAIN);
}

bool tx_os_try_lock(int file, uint64_t number)
{
    return set_lock(file, number, F_WRLCK);
}

void tx_os_unlock(int file, uint64_t number)
{
    (void)set_lock(file, number, F_UNLCK);
}

bool tx_os_is_deleted(int file)
{
    struct stat info;
    return fstat(file, &info) == 0 && info.st_nlink == 0;
}
