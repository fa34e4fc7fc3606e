/* docs/operators.md is what the operator tables say. KILN_UPDATE_DOCS=1 rewrites it. */
#include <stdlib.h>

#include "compiler/onnx/import.h"
#include "tests/unit/testing.h"

START_TEST(page_is_current)
{
    const char *path = KILN_SOURCE_DIR "/docs/operators.md", *update = getenv("KILN_UPDATE_DOCS");
    Error error = {0};
    Text page = {0};
    MappedFile file;
    onnx_print_operator_reference(&page);
    ASSERT_CONTAINS(text_string(&page), "| `Concat` | 1 or more | 1 | `axis` |");
    if (update && strcmp(update, "1") == 0)
        ASSERT_OK(file_write(path, page.data, page.length, &error), &error);
    ASSERT_OK(file_map(&file, path, &error), &error);
    ck_assert_msg(file.size == page.length && memcmp(file.data, page.data, file.size) == 0,
                  "%s is out of date; run this test with KILN_UPDATE_DOCS=1", path);
    file_unmap(&file);
    text_free(&page);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, page_is_current);
}
