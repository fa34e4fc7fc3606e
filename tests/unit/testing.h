/* What the Check programs share. A test file defines add_tests; main is in testing.c. */
#ifndef KILN_TESTS_TESTING_H
#define KILN_TESTS_TESTING_H

#include <check.h>
#include <string.h>

#include "support/error.h"
#include "support/random.h"

void add_tests(TCase *tests);

/* The path of `name` in a directory that is removed when the test ends. */
const char *test_path(const char *name);
/* Writes `text` there, and returns the path. */
const char *test_file(const char *name, const char *text);

/* A page under docs/ must have `expected` from just after `heading` to its end; an empty heading
 * stands for its start. With KILN_UPDATE_DOCS=1 the page is rewritten instead. */
void assert_page_ends_with(const char *page, const char *heading, const char *expected);

#define ASSERT_OK(result, error)                                   \
    do {                                                           \
        bool succeeded = (result);                                 \
        ck_assert_msg(succeeded, "%.1500s", error_message(error)); \
    } while (0)

#define ASSERT_CONTAINS(text, part) \
    ck_assert_msg(strstr(text, part), "\"%s\" is not in: %.1500s", part, text)

/* The call must fail with a message that contains `part`. Clears the error. */
#define ASSERT_FAILS(result, error, part)                          \
    do {                                                           \
        bool succeeded = (result);                                 \
        ck_assert_msg(!succeeded, "expected a failure: %s", part); \
        ASSERT_CONTAINS(error_message(error), part);               \
        error_clear(error);                                        \
    } while (0)

#endif
