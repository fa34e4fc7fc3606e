/* Runs the random cases on the SIMD level that the argument names, and prints a hash of each
 * family's results. scripts/test-neon builds this for two processors and compares what they print.
 */
#include <inttypes.h>
#include <stdio.h>

#include "runtime/host/internal.h"
#include "tests/unit/host/cases.h"
#include "tests/unit/testing.h"

/* The usual one comes with Check. Some cases do without the level's extensions. */
static bool run_family(Host *host, const CaseFamily *family)
{
    uint64_t hash = 0;
    for (int number = 0; number < family->count; number++) {
        host->level.slow_extensions = number % 5 < 2 ? host->level.extensions : 0;
        if (!family->run(host, number, &hash)) {
            fprintf(stderr, "%s %d is wrong on %s\n", family->name, number, host_simd_name(host));
            return false;
        }
    }
    printf("%016" PRIx64 " %s\n", hash, family->name);
    return true;
}

int main(int argc, char **argv)
{
    Error error = {0};
    Host *host = argc == 2 ? host_create(2, argv[1], &error) : NULL;
    bool passed = host && strcmp(host_simd_name(host), argv[1]) == 0;
    if (!passed)
        fprintf(stderr, "give one SIMD level that this processor has\n");
    for (int i = 0; i < CASE_FAMILIES && passed; i++)
        passed = run_family(host, &case_families[i]);
    host_destroy(host);
    error_clear(&error);
    return !passed;
}
