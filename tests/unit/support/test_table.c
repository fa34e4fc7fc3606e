/* The hash table. */
#include "support/table.h"
#include "tests/unit/testing.h"

START_TEST(keys_survive_growth)
{
    Arena arena = {0};
    Table table = {0};
    for (int64_t key = 0; key < 10000; key += 2)
        ck_assert(table_put(&table, &arena, &key, sizeof key, key * key));
    ck_assert_uint_eq(table.count, 5000);
    for (int64_t key = 0; key < 10000; key++)
        ck_assert_int_eq(table_get(&table, &key, sizeof key), key % 2 ? TABLE_MISSING : key * key);
    arena_free(&arena);
}
END_TEST

START_TEST(a_key_is_copied_and_its_value_replaced)
{
    Arena arena = {0};
    Table table = {0};
    char name[] = "ab";
    ck_assert_int_eq(table_get_name(&table, name), TABLE_MISSING);
    ck_assert(table_put_name(&table, &arena, name, 1));
    name[0] = 'x';
    ck_assert_int_eq(table_get_name(&table, "ab"), 1);
    ck_assert(table_put_name(&table, &arena, "ab", 0));
    ck_assert_int_eq(table_get_name(&table, "ab"), 0);
    ck_assert_uint_eq(table.count, 1);
    arena_free(&arena);
}
END_TEST

START_TEST(the_length_is_part_of_the_key)
{
    static const char zeros[3] = {0};
    Arena arena = {0};
    Table table = {0};
    for (int length = 0; length < 3; length++)
        ck_assert(table_put(&table, &arena, zeros, (size_t)length, length));
    for (int length = 0; length < 3; length++)
        ck_assert_int_eq(table_get(&table, zeros, (size_t)length), length);
    ck_assert_int_eq(table_get(&table, zeros, 3), TABLE_MISSING);
    arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, keys_survive_growth);
    tcase_add_test(tests, a_key_is_copied_and_its_value_replaced);
    tcase_add_test(tests, the_length_is_part_of_the_key);
}
