#include "tests/unit/testing.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/arena.h"
#include "support/file.h"
#include "support/text.h"

static Arena paths;
static char *directory;

const char *test_path(const char *name)
{
    Text text = {0};
    if (!directory) {
        text_format(&text, "%s/kiln-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
        directory = text_take(&text);
        ck_assert_ptr_nonnull(mkdtemp(directory));
    }
    text_format(&text, "%s/%s", directory, name);
    const char *path = arena_string(&paths, text_string(&text));
    text_free(&text);
    return path;
}

const char *test_file(const char *name, const char *text)
{
    Error error = {0};
    const char *path = test_path(name);
    ASSERT_OK(file_write(path, text, strlen(text), &error), &error);
    return path;
}

void assert_page_ends_with(const char *page, const char *heading, const char *expected)
{
    Error error = {0};
    Text path = {0}, found = {0}, wanted = {0};
    MappedFile file;
    text_format(&path, "%s/docs/%s", KILN_SOURCE_DIR, page);
    ASSERT_OK(file_map(&file, path.data, &error), &error);
    text_append(&found, file.data, file.size);
    file_unmap(&file);
    const char *start = strstr(found.data, heading), *update = getenv("KILN_UPDATE_DOCS");
    ck_assert_ptr_nonnull(start);
    text_format(&wanted, "%.*s%s%s", (int)(start - found.data), found.data, heading, expected);
    if (update && strcmp(update, "1") == 0)
        ASSERT_OK(file_write(path.data, wanted.data, wanted.length, &error), &error);
    else
        ck_assert_msg(strcmp(found.data, wanted.data) == 0,
                      "docs/%s is stale; run this test with KILN_UPDATE_DOCS=1", page);
    text_free(&path);
    text_free(&found);
    text_free(&wanted);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_directory(void)
{
    if (directory)
        nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(directory);
    directory = NULL;
    arena_free(&paths);
}

int main(int argc, char **argv)
{
    const char *slash = argc ? strrchr(argv[0], '/') : NULL;
    Suite *suite = suite_create(slash ? slash + 1 : "kiln");
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 300);
    tcase_add_checked_fixture(tests, NULL, remove_directory);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
