/* Runs every family of random cases on every SIMD level of this processor. */
#include "runtime/host/internal.h"
#include "tests/unit/host/cases.h"
#include "tests/unit/testing.h"

extern const Kernels kernels_wide;

/* A level with extensions is run both with all that the processor has, slow or not, and without. */
static const struct {
    const char *name;
    bool is_extended;
} levels[] = {{"scalar"}, {"neon"},         {"neon", true}, {"avx2"},      {"avx2", true},
              {"avx512"}, {"avx512", true}, {"wide"},       {"wide", true}};

/* NULL if the processor lacks the level. */
static Host *create(const char *level, bool is_extended, int threads)
{
    Error error = {0};
    bool wide = strcmp(level, "wide") == 0;
    Host *host = host_create(threads, wide ? NULL : level, &error);
    ASSERT_OK(host, &error);
    if (wide)
        host->level = (SimdLevel){"wide", &kernels_wide, EXTENSION_QUADS};
    host->level.slow_extensions = is_extended ? 0 : host->level.extensions;
    if (strcmp(host_simd_name(host), level) == 0 && (!is_extended || host->level.extensions))
        return host;
    host_destroy(host);
    return NULL;
}

START_TEST(matches_plain_loops)
{
    const CaseFamily *family = &case_families[_i % CASE_FAMILIES];
    const char *level = levels[_i / CASE_FAMILIES].name;
    bool is_extended = levels[_i / CASE_FAMILIES].is_extended;
    for (int threads = 1; threads <= 3; threads++) {
        Host *host = create(level, is_extended, threads);
        uint64_t hash = 0;
        for (int number = 0; host && number < family->count; number++) {
            /* Small calls ignore the threads, so each takes just one count. So does any call
             * with extensions, which leave the sharing among threads as it is. */
            bool wanted = (case_is_large(number) && !is_extended) || number / 3 % 3 == threads - 1;
            if (wanted && !family->run(host, number, &hash))
                ck_abort_msg("%s %d is wrong on %s%s with %d threads", family->name, number, level,
                             is_extended ? ", extended," : "", threads);
        }
        host_destroy(host);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    for (int i = 0; i < COUNT_OF(levels) * CASE_FAMILIES; i++)
        if (!levels[i / CASE_FAMILIES].is_extended ||
            case_families[i % CASE_FAMILIES].uses_extensions)
            tcase_add_loop_test(tests, matches_plain_loops, i, i + 1);
}
