/* Mapping files, and writing them so that a failure loses nothing. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/file.h"
#include "tests/unit/testing.h"

static void assert_holds(const char *path, const char *expected)
{
    Error error = {0};
    MappedFile file;
    ASSERT_OK(file_map(&file, path, &error), &error);
    ck_assert_uint_eq(file.size, strlen(expected));
    ck_assert_mem_eq(file.data, expected, file.size);
    file_unmap(&file);
}

static void assert_no_temporary_is_left(void)
{
    glob_t found;
    ck_assert_int_eq(glob(test_path(".[!.]*"), 0, NULL, &found), GLOB_NOMATCH);
}

START_TEST(files_and_pipes_are_read)
{
    assert_holds(test_file("empty", ""), "");
    assert_holds(test_file("full", "clay"), "clay");
    int ends[2];
    ck_assert(pipe(ends) == 0 && write(ends[1], "glaze", 5) == 5 && close(ends[1]) == 0);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    assert_holds(path, "glaze");
}
END_TEST

START_TEST(errors_name_the_path_and_the_cause)
{
    Error error = {0};
    MappedFile file;
    ASSERT_FAILS(file_map(&file, test_path("no"), &error), &error, "/no: No such file");
    ASSERT_FAILS(file_map(&file, test_path("."), &error), &error, "Is a directory");
    ASSERT_FAILS(file_write(test_path("no/a"), "", 0, &error), &error, "/no/a: No such file");
    ASSERT_FAILS(file_write(test_path("."), "", 0, &error), &error, "Is a directory");
    ASSERT_FAILS(file_write("/dev/full", "a", 1, &error), &error, "No space left");
}
END_TEST

START_TEST(an_output_appears_only_when_it_is_finished)
{
    Error error = {0};
    OutputFile file;
    const char *path = test_file("a", "old");
    ASSERT_OK(output_open(&file, path, &error), &error);
    Sink sink = output_sink(&file);
    ASSERT_OK(sink_write(&sink, "new", 3, &error), &error);
    assert_holds(path, "old");
    ASSERT_OK(output_finish(&file, &error), &error);
    assert_holds(path, "new");
    assert_no_temporary_is_left();
}
END_TEST

START_TEST(a_failed_write_keeps_the_old_file)
{
    Error error = {0};
    OutputFile file;
    const char *path = test_file("a", "old");
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000}), 0);
    ASSERT_OK(output_open(&file, path, &error), &error);
    Sink sink = output_sink(&file);
    ck_assert(sink_write_zeros(&sink, 100000, &error) && !sink_write_zeros(&sink, 1, &error));
    ASSERT_FAILS(output_finish(&file, &error), &error, "File too large");
    assert_holds(path, "old");
    assert_no_temporary_is_left();
}
END_TEST

START_TEST(replacing_a_file_keeps_its_mode_and_links_to_it)
{
    Error error = {0};
    struct stat status;
    const char *path = test_file("a", "old");
    ck_assert(chmod(path, 0640) == 0 && symlink("a", test_path("link")) == 0);
    ASSERT_OK(file_write(test_path("link"), "new", 3, &error), &error);
    assert_holds(path, "new");
    ck_assert(stat(path, &status) == 0 && (status.st_mode & 0777) == 0640);
}
END_TEST

START_TEST(directories_are_made_with_their_parents)
{
    Error error = {0};
    for (int again = 0; again < 2; again++)
        ASSERT_OK(file_make_directory(test_path("a/b//c/"), &error), &error);
    const char *path = test_file("a/b/c/file", "");
    ASSERT_FAILS(file_make_directory(path, &error), &error, "cannot create the directory");
}
END_TEST

START_TEST(paths_are_joined_and_matched)
{
    static const char *const cases[][3] = {
        {"a/b/c", "d", "a/b/d"}, {"c", "d", "d"}, {"/c", "d", "/d"}, {"a/c", "/d", "/d"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *path = file_beside(cases[i][0], cases[i][1]);
        ck_assert_str_eq(path, cases[i][2]);
        free(path);
    }
    ck_assert(file_has_extension("a.KIR", ".kir"));
    ck_assert(!file_has_extension("kir", ".kir") && !file_has_extension("a.kir.bin", ".kir"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, files_and_pipes_are_read);
    tcase_add_test(tests, errors_name_the_path_and_the_cause);
    tcase_add_test(tests, an_output_appears_only_when_it_is_finished);
    tcase_add_test(tests, a_failed_write_keeps_the_old_file);
    tcase_add_test(tests, replacing_a_file_keeps_its_mode_and_links_to_it);
    tcase_add_test(tests, directories_are_made_with_their_parents);
    tcase_add_test(tests, paths_are_joined_and_matched);
}
