/* The disk cache, with damaged entries and folders. */
#include "opencl/cache.h"
#include "scratch_folder.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

static scratch_folder folder;
static const tx_cache cache = { .folder = folder.path, .max_bytes = 1 << 20 };

static int make_folder(void **state)
{
    (void)state;
    return !scratch_create(&folder);
}

static int remove_folder(void **state)
{
    (void)state;
    scratch_remove(&folder);
    return 0;
}

static void store(const tx_cache *in, uint64_t key, const char *text)
{
    tx_cache_store(in, key, text, strlen(text));
}

/* A hit must be exact. */
static bool holds(const tx_cache *in, uint64_t key, const char *text)
{
    size_t size = 0;
    char *data = tx_cache_load(in, key, &size);
    if (!data)
        return false;
    assert_int_equal(size, strlen(text));
    assert_string_equal(data, text);
    free(data);
    return true;
}

static void entries_are_replaced_and_kept_apart(void **state)
{
    (void)state;
    assert_false(holds(&cache, 1, ""));
    store(&cache, 1, "old");
    store(&cache, 2, "");
    store(&cache, 1, "newer");
    assert_true(holds(&cache, 1, "newer") && holds(&cache, 2, ""));
    assert_int_equal(scratch_files(&folder, NULL), 2);
}

static void any_damage_is_a_miss(void **state)
{
    (void)state;
    char path[SCRATCH_PATH] = "", bytes[256];
    store(&cache, 7, "a program");
    assert_int_equal(scratch_files(&folder, path), 1);
    int file = open(path, O_RDWR);
    assert_true(file >= 0);
    ssize_t size = pread(file, bytes, sizeof bytes, 0);
    assert_true(size > 9);
    for (ssize_t at = 0; at <= size; at++) {
        char flipped = (char)(at < size ? bytes[at] ^ 0x10 : 0); /* the last round adds a byte */
        assert_int_equal(pwrite(file, &flipped, 1, at), 1);
        assert_false(holds(&cache, 7, "a program"));
        assert_int_equal(ftruncate(file, at), 0);
        assert_int_equal(holds(&cache, 7, "a program"), at == size);
        assert_int_equal(pwrite(file, bytes, (size_t)size, 0), size);
        assert_true(holds(&cache, 7, "a program"));
    }
    close(file);
}

static void folders_are_made_or_done_without(void **state)
{
    (void)state;
    char file[SCRATCH_PATH] = "", inside[2 * SCRATCH_PATH];
    store(&cache, 1, "x");
    assert_int_equal(scratch_files(&folder, file), 1);
    (void)snprintf(inside, sizeof inside, "%s/below", file);
    const tx_cache unusable[] = { { .folder = inside, .max_bytes = 1 << 20 },
                                  { .folder = NULL, .max_bytes = 1 << 20 } };
    for (size_t i = 0; i < TX_COUNT(unusable); i++) {
        store(&unusable[i], 2, "y");
        assert_false(holds(&unusable[i], 2, "y"));
    }

    scratch_remove(&folder);
    store(&cache, 2, "y");
    assert_true(holds(&cache, 2, "y"));
}

static void set_age(const char *name, time_t seconds_since_epoch)
{
    char path[SCRATCH_PATH];
    (void)snprintf(path, sizeof path, "%s/%s", folder.path, name);
    int file = open(path, O_WRONLY | O_CREAT, 0644);
    const struct timespec times[] = { { .tv_sec = seconds_since_epoch }, { .tv_sec = seconds_since_epoch } };
    assert_int_equal(futimens(file, times), 0);
    close(file);
}

static void the_longest_unused_go_first(void **state)
{
    (void)state;
    const tx_cache small = { .folder = folder.path, .max_bytes = 10000 }; /* two disk blocks */
    set_age("notes.txt", 1);
    store(&small, 1, "one");
    store(&small, 2, "two");
    set_age("0000000000000001.txcache", 100);
    set_age("0000000000000002.txcache", 200);
    assert_true(holds(&small, 1, "one"));
    store(&small, 3, "three");
    assert_false(holds(&small, 2, "two"));
    assert_true(holds(&small, 1, "one") && holds(&small, 3, "three"));
    assert_int_equal(scratch_files(&folder, NULL), 3);
}

/* ---- Other processes ---- */

enum { LONG_ENTRY = 100000, NOBODY = 65534 };

static void store_long(uint64_t key, char letter)
{
    static char entry[LONG_ENTRY];
    tx_cache_store(&cache, key, memset(entry, letter, sizeof entry), sizeof entry);
}

/* The letter that fills the entry; 0 on a miss. */
static char load_long(uint64_t key)
{
    size_t size = 0;
    char *data = tx_cache_load(&cache, key, &size);
    if (!data)
        return 0;
    char letter = data[0];
    assert_true(size == LONG_ENTRY && memcmp(data, data + 1, size - 1) == 0);
    free(data);
    return letter;
}

static pid_t start_child(bool (*work)(char), char letter)
{
    pid_t child = fork();
    if (child == 0)
        _exit(!work(letter));
    assert_true(child > 0);
    return child;
}

/* 0 if its work succeeded. */
static int end_of(pid_t child)
{
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static bool write_often(char letter)
{
    for (int i = 0; i < 200; i++)
        store_long(1, letter);
    return true;
}

static void two_writers_never_spoil_an_entry(void **state)
{
    (void)state;
    store_long(1, 'a');
    const pid_t writers[] = { start_child(write_often, 'b'), start_child(write_often, 'c') };
    for (size_t i = 0; i < TX_COUNT(writers); i++) {
        int status = -1;
        while (waitpid(writers[i], &status, WNOHANG) == 0)
            assert_int_not_equal(load_long(1), 0);
        assert_int_equal(status, 0);
    }
    assert_in_range(load_long(1), 'b', 'c');
    assert_int_equal(scratch_files(&folder, NULL), 1);
}

/* Passing the limit kills the process in the middle of the entry, or fails the write if that is ignored. */
static bool write_half(char letter)
{
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) != 0 ||
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){ LONG_ENTRY / 2, LONG_ENTRY / 2 }) != 0)
        return false;
    store_long(1, letter);
    return true;
}

static void killed_writers_leave_the_old_entry_and_bounded_litter(void **state)
{
    (void)state;
    assert_true(signal(SIGXFSZ, SIG_DFL) != SIG_ERR);
    store_long(1, 'a');
    for (int i = 0; i < 30; i++)
        assert_true(WIFSIGNALED(end_of(start_child(write_half, 'b'))));
    assert_int_equal(load_long(1), 'a');
    assert_int_equal(scratch_files(&folder, NULL), 31);
    nanosleep(&(struct timespec){ .tv_nsec = 20000000 }, NULL); /* a tick of the file system's clock */
    store_long(1, 'c');
    assert_int_equal(load_long(1), 'c');
    assert_true(scratch_files(&folder, NULL) <= cache.max_bytes / (LONG_ENTRY / 2));
}

static void a_full_disk_keeps_the_old_entry(void **state)
{
    (void)state;
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    store_long(1, 'a');
    assert_int_equal(end_of(start_child(write_half, 'b')), 0);
    assert_int_equal(load_long(1), 'a');
    assert_int_equal(scratch_files(&folder, NULL), 1);
}

/* Permissions do not bind root. The folder is entered first, as its parents may be closed to others. */
static bool use_without_rights(char letter)
{
    const tx_cache here = { .folder = ".", .max_bytes = cache.max_bytes };
    if (chdir(folder.path) != 0 || (geteuid() == 0 && setuid(NOBODY) != 0))
        return false;
    tx_cache_store(&here, 2, &letter, 1);
    return holds(&here, 1, "kept");
}

static void a_read_only_folder_is_still_read(void **state)
{
    (void)state;
    (void)umask(022);
    store(&cache, 1, "kept");
    assert_int_equal(chmod(folder.path, 0555), 0);
    assert_int_equal(end_of(start_child(use_without_rights, 'b')), 0);
    assert_int_equal(chmod(folder.path, 0700), 0);
    assert_int_equal(scratch_files(&folder, NULL), 1);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(entries_are_replaced_and_kept_apart),
        IN_FOLDER(any_damage_is_a_miss),
        IN_FOLDER(folders_are_made_or_done_without),
        IN_FOLDER(the_longest_unused_go_first),
        IN_FOLDER(two_writers_never_spoil_an_entry),
        IN_FOLDER(killed_writers_leave_the_old_entry_and_bounded_litter),
        IN_FOLDER(a_full_disk_keeps_the_old_entry),
        IN_FOLDER(a_read_only_folder_is_still_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
