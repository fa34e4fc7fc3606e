/* Arenas, and the arrays that grow in them. */
#include <limits.h>

#include "support/arena.h"
#include "tests/unit/testing.h"

static bool consists_of(const uint8_t *bytes, size_t size, int value)
{
    while (size && bytes[size - 1] == value)
        size--;
    return size == 0;
}

START_TEST(allocations_are_zeroed_aligned_and_apart)
{
    enum { COUNT = 200 };
    Arena arena = {0};
    uint8_t *blocks[COUNT];
    size_t sizes[COUNT];
    uint64_t seed = 1;
    for (int i = 0; i < COUNT; i++) {
        sizes[i] = random_next(&seed) % ((size_t)1 << (i % 18));
        blocks[i] = arena_alloc(&arena, sizes[i], 1);
        ck_assert(blocks[i] && (uintptr_t)blocks[i] % 16 == 0);
        ck_assert(consists_of(blocks[i], sizes[i], 0));
        memset(blocks[i], i + 1, sizes[i]);
    }
    for (int i = 0; i < COUNT; i++)
        ck_assert(consists_of(blocks[i], sizes[i], i + 1));
    arena_free(&arena);
    ck_assert(consists_of(arena_alloc(&arena, 100, 1), 100, 0));
    arena_free(&arena);
}
END_TEST

START_TEST(sizes_that_overflow_are_refused)
{
    Arena arena = {0};
    ck_assert_ptr_null(arena_alloc(&arena, SIZE_MAX / 2 + 2, 2));
    ck_assert_ptr_null(arena_alloc(&arena, SIZE_MAX, 1));
    ck_assert_ptr_null(ARENA_NEW(&arena, int, -1));
    ARRAY(char) full = {NULL, INT_MAX, INT_MAX};
    ck_assert(!arena_grow(&arena, &full.items, full.count, &full.capacity, 1));
}
END_TEST

START_TEST(copies_are_the_arenas_own)
{
    Arena arena = {0};
    char string[] = "kiln";
    const char *whole = arena_string(&arena, string), *part = arena_substring(&arena, string, 2);
    const char *bytes = arena_copy(&arena, string, 2, 2);
    string[0] = '?';
    ck_assert_str_eq(whole, "kiln");
    ck_assert_str_eq(part, "ki");
    ck_assert_mem_eq(bytes, "kiln", 4);
    ck_assert_ptr_nonnull(arena_copy(&arena, NULL, 0, 8));
    arena_free(&arena);
}
END_TEST

START_TEST(equal_bytes_are_shared)
{
    Arena arena = {0};
    int items[] = {1, 2, 3};
    const int *first = arena_share(&arena, items, 3, sizeof *items);
    ck_assert_ptr_eq(arena_share(&arena, (int[]){1, 2, 3}, 3, sizeof *items), first);
    items[0] = 4;
    ck_assert_int_eq(first[0], 1);
    ck_assert_ptr_nonnull(arena_share(&arena, items, 0, sizeof *items));
    ck_assert_ptr_null(arena_share(&arena, items, SIZE_MAX, sizeof *items));
    arena_free(&arena);
}
END_TEST

START_TEST(shared_copies_keep_their_bytes_when_hashes_collide)
{
    enum { COUNT = 50000 };
    Arena arena = {0};
    const int **copies = ARENA_NEW(&arena, const int *, COUNT);
    for (int i = 0; i < COUNT; i++)
        copies[i] = arena_share(&arena, (int[]){i / 2, -1}, 1 + i % 2, sizeof(int));
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += copies[i][0] != i / 2 || (i % 2 && copies[i][1] != -1);
    ck_assert_int_eq(wrong, 0);
    arena_free(&arena);
}
END_TEST

START_TEST(an_array_keeps_its_items_as_it_grows)
{
    Arena arena = {0};
    ARRAY(int64_t) squares = {0};
    bool ok = true;
    for (int64_t i = 0; i < 300000 && ok; i++)
        ok = ARRAY_PUSH(&arena, &squares, i * i);
    ck_assert_int_eq(squares.count, 300000);
    for (int64_t i = 0; i < squares.count; i++)
        ok &= squares.items[i] == i * i;
    ck_assert(ok);
    arena_free(&arena);
}
END_TEST

START_TEST(a_kept_array_outlasts_its_draft)
{
    Arena arena = {0};
    ARRAY(int) draft = {0}, first, second, empty;
    ck_assert(ARRAY_PUSH(&arena, &draft, 1) && ARRAY_KEEP(&arena, &first, &draft));
    ck_assert(ARRAY_PUSH(&arena, &draft, 2) && ARRAY_KEEP(&arena, &second, &draft));
    ck_assert(ARRAY_KEEP(&arena, &empty, &draft) && ARRAY_PUSH(&arena, &first, 3));
    ck_assert(first.count == 2 && first.items[0] == 1 && first.items[1] == 3);
    ck_assert(second.count == 1 && second.items[0] == 2);
    ck_assert_int_eq(empty.count, 0);
    arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, allocations_are_zeroed_aligned_and_apart);
    tcase_add_test(tests, sizes_that_overflow_are_refused);
    tcase_add_test(tests, copies_are_the_arenas_own);
    tcase_add_test(tests, equal_bytes_are_shared);
    tcase_add_test(tests, shared_copies_keep_their_bytes_when_hashes_collide);
    tcase_add_test(tests, an_array_keeps_its_items_as_it_grows);
    tcase_add_test(tests, a_kept_array_outlasts_its_draft);
}
