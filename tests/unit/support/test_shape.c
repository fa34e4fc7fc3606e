/* Shapes, strides and the merging of loops. */
#include "support/shape.h"
#include "tests/unit/testing.h"

START_TEST(validity_has_exact_limits)
{
    ck_assert(shape_is_valid(&(Shape){0}) && shape_is_valid(&(Shape){MAX_RANK}));
    ck_assert(!shape_is_valid(&(Shape){-1}) && !shape_is_valid(&(Shape){MAX_RANK + 1}));
    ck_assert(shape_is_valid(&SHAPE(1 << 20, 1 << 20)));
    ck_assert(!shape_is_valid(&SHAPE(1 << 20, (1 << 20) + 1)));
    ck_assert(!shape_is_valid(&SHAPE(0, INT64_MAX, INT64_MAX)));
    ck_assert(!shape_is_valid(&SHAPE(-2, -3)));
}
END_TEST

START_TEST(shapes_are_counted_compared_and_printed)
{
    ck_assert_int_eq(shape_elements(&(Shape){0}), 1);
    ck_assert_int_eq(shape_elements(&SHAPE(2, 0, 3)), 0);
    ck_assert_int_eq(tensor_bytes(&(Tensor){DTYPE_F16, SHAPE(2, 3, 4)}), 48);
    ck_assert(shape_equal(&SHAPE(2), &(Shape){1, {2, 99}}));
    ck_assert(!shape_equal(&SHAPE(2), &SHAPE(2, 1)) && !shape_equal(&SHAPE(2, 3), &SHAPE(2, 4)));
    Text text = {0};
    shape_print(&text, &(Shape){0});
    shape_print(&text, &SHAPE(1, 3, 224));
    ck_assert_str_eq(text.data, "[][1,3,224]");
    text_free(&text);
}
END_TEST

START_TEST(stepping_is_row_major)
{
    Shape shape = SHAPE(2, 3, 4);
    int64_t strides[3], index[3] = {0}, steps = 0;
    shape_strides(&shape, strides);
    ck_assert(strides[0] == 12 && strides[1] == 4 && strides[2] == 1);
    do
        ck_assert_int_eq(strided_offset(strides, 3, index), steps++);
    while (shape_next(&shape, 3, index));
    ck_assert_int_eq(steps, 24);
    ck_assert(!shape_next(&shape, 0, index));
}
END_TEST

START_TEST(loops_merge_only_where_every_view_allows)
{
    Shape shape = SHAPE(2, 1, 3, 4);
    View views[] = {{.strides = {12, 99, 4, 1}}, {.strides = {0, 0, 0, -1}}};
    views_coalesce(&shape, views, 2);
    ck_assert(shape_equal(&shape, &SHAPE(6, 4)));
    ck_assert(views[0].strides[0] == 4 && views[0].strides[1] == 1);
    ck_assert(views[1].strides[0] == 0 && views[1].strides[1] == -1);
    views_coalesce(&shape, views, 1);
    ck_assert(shape_equal(&shape, &SHAPE(24)) && views[0].strides[0] == 1);
    shape = (Shape){0};
    views_coalesce(&shape, views, 2);
    ck_assert(shape_equal(&shape, &SHAPE(1)));
}
END_TEST

START_TEST(strides_tell_the_roles_of_a_contraction)
{
    ck_assert_int_eq(contraction_role(1, 1, 1), ROLE_BATCH);
    ck_assert_int_eq(contraction_role(1, 1, 0), ROLE_M);
    ck_assert_int_eq(contraction_role(1, 0, 1), ROLE_N);
    ck_assert_int_eq(contraction_role(0, 1, 1), ROLE_K);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, validity_has_exact_limits);
    tcase_add_test(tests, shapes_are_counted_compared_and_printed);
    tcase_add_test(tests, stepping_is_row_major);
    tcase_add_test(tests, loops_merge_only_where_every_view_allows);
    tcase_add_test(tests, strides_tell_the_roles_of_a_contraction);
}
