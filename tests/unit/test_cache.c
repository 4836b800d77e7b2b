/* The disk cache, with damaged entries and folders. */
#include "opencl/cache.h"
#include "scratch_folder.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

static scratch_folder folder;
static const tx_cache cache = { folder.path, 1 << 20 };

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
    const tx_cache unusable[] = { { inside, 1 << 20 }, { NULL, 1 << 20 } };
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
    const tx_cache small = { folder.path, 10000 }; /* two disk blocks */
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

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(entries_are_replaced_and_kept_apart),
        IN_FOLDER(any_damage_is_a_miss),
        IN_FOLDER(folders_are_made_or_done_without),
        IN_FOLDER(the_longest_unused_go_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
