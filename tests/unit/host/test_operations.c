/* Runs every family of random cases on every SIMD level of this processor. */
#include "runtime/host/internal.h"
#include "tests/unit/host/cases.h"
#include "tests/unit/testing.h"

extern const Kernels kernels_wide;

static const char *const levels[] = {"scalar", "neon", "avx2", "avx512", "wide"};

/* NULL if the processor lacks the level. */
static Host *create(const char *level, int threads)
{
    Error error = {0};
    bool wide = strcmp(level, "wide") == 0;
    Host *host = host_create(threads, wide ? NULL : level, &error);
    ASSERT_OK(host, &error);
    if (wide)
        host->kernels = &kernels_wide;
    if (wide || strcmp(host_simd_name(host), level) == 0)
        return host;
    host_destroy(host);
    return NULL;
}

START_TEST(matches_plain_loops)
{
    const CaseFamily *family = &case_families[_i % CASE_FAMILIES];
    const char *level = levels[_i / CASE_FAMILIES];
    for (int threads = 1; threads <= 3; threads++) {
        Host *host = create(level, threads);
        uint64_t hash = 0;
        for (int number = 0; host && number < family->count; number++) {
            /* Small calls ignore the threads, so each takes just one count. */
            bool wanted = case_is_large(number) || number / 3 % 3 == threads - 1;
            if (wanted && !family->run(host, number, &hash))
                ck_abort_msg("%s %d is wrong on %s with %d threads", family->name, number, level,
                             threads);
        }
        host_destroy(host);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, matches_plain_loops, 0, COUNT_OF(levels) * CASE_FAMILIES);
}
