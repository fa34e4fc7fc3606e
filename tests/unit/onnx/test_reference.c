/* docs/operators.md is what the operator tables say. KILN_UPDATE_DOCS=1 rewrites it. */
#include "compiler/onnx/import.h"
#include "tests/unit/testing.h"

START_TEST(page_is_current)
{
    Text page = {0};
    onnx_print_operator_reference(&page);
    ASSERT_CONTAINS(text_string(&page), "| `Concat` | 1 or more | 1 | `axis` |");
    assert_page_ends_with("operators.md", "", text_string(&page));
    text_free(&page);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, page_is_current);
}
