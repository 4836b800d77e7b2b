/* Files and locks behave alike on every operating system, under names in any script and of any length. */
#include "base/os/os.h"
#include "opencl/cache.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define FOREIGN "\xd0\xbc\xd0\xbe\xd0\xb4\xd0\xb5\xd0\xbb\xd1\x8c \xe6\xa8\xa1\xe5\x9e\x8b"

static char top[TX_MAX_PATH];
static tx_arena arena;

/* In a folder that is too deep for Windows' plain paths. */
static const char *path_of(const char *name)
{
    const char *path = tx_arena_format(&arena, "%s/" FOREIGN "/%0150d/%0150d/%s", top, 1, 2, name);
    tx_os_make_parents(path);
    return path;
}

static void put(const char *path, const char *text)
{
    int file = tx_os_create(path);
    assert_true(file >= 0 && tx_os_write(file, text, strlen(text)) && tx_os_seal(file));
}

static void expect(int file, const char *text)
{
    char got[16] = "";
    assert_int_equal(tx_os_read(file, 0, got, sizeof got - 1), strlen(text));
    assert_string_equal(got, text);
}

static void an_open_file_can_be_replaced_and_removed(void **state)
{
    (void)state;
    const char *path = path_of(FOREIGN), *draft = path_of("draft");
    put(path, "old");
    assert_true(tx_os_create(path) < 0 && errno == EEXIST);
    int old = tx_os_open(path), made = tx_os_create_like(draft, path);
    assert_true(tx_os_write(made, "newer", 5) && tx_os_seal(made) && tx_os_rename(draft, path));
    int newer = tx_os_open(path);
    tx_os_remove(path);
    expect(old, "old");
    expect(newer, "newer");
    tx_os_close(old);
    tx_os_close(newer);
    assert_true(tx_os_open(path) < 0 && errno == ENOENT);
}

static void a_path_resolves_to_one_spelling(void **state)
{
    (void)state;
    char direct[TX_MAX_PATH], roundabout[TX_MAX_PATH];
    const char *plain = tx_arena_format(&arena, "%s/" FOREIGN "/plain", top); /* Wine resolves no long one */
    const char *other = tx_arena_format(&arena, "%s/" FOREIGN "/inner/../plain", top);
    tx_os_make_parents(other);
    put(plain, "x");
    assert_true(tx_os_resolve(plain, direct) && tx_os_resolve(other, roundabout));
    assert_string_equal(direct, roundabout);
    assert_non_null(strstr(direct, "/" FOREIGN "/"));
}

static void the_cache_keeps_what_was_used_last(void **state)
{
    (void)state;
    const tx_cache cache = { .folder = path_of("cache"), .max_bytes = 10000 }; /* two disk blocks */
    size_t size;
    for (uint64_t key = 1; key <= 3; key++) {
        tx_os_sleep(0.03);
        free(tx_cache_load(&cache, 1, &size));
        tx_os_sleep(0.03);
        tx_cache_store(&cache, key, "entry", 5);
    }
    for (uint64_t key = 1; key <= 3; key++) {
        char *entry = tx_cache_load(&cache, key, &size);
        assert_string_equal(entry ? entry : "gone", key == 2 ? "gone" : "entry");
        free(entry);
    }
    int locks = tx_cache_open_locks(&cache);
    assert_true(locks >= 0 && tx_os_try_lock(locks, UINT64_MAX - 5) && !tx_os_is_deleted(locks));
    tx_os_close(locks);
}

static void variables_are_utf8(void **state)
{
    (void)state;
    tx_os_set_variable("TEXELRT_TEST_NAME", FOREIGN);
    assert_string_equal(tx_os_variable("TEXELRT_TEST_NAME"), FOREIGN);
    tx_os_set_variable("TEXELRT_TEST_NAME", "");
    assert_null(tx_os_variable("TEXELRT_TEST_NAME"));
}

static void a_folder_is_removed_whole(void **state)
{
    (void)state;
    put(path_of("last"), "x");
    tx_os_remove_folder(top);
    assert_true(tx_os_open(top) < 0 && errno == ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_open_file_can_be_replaced_and_removed),
        cmocka_unit_test(a_path_resolves_to_one_spelling),
        cmocka_unit_test(the_cache_keeps_what_was_used_last),
        cmocka_unit_test(variables_are_utf8),
        cmocka_unit_test(a_folder_is_removed_whole), /* last */
    };
    return tx_os_make_temporary_folder(top) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
