/* Random calls of the host operations, compared bit for bit with plain loops written from the
 * definitions in host.h. They do not use Check, so that cross/main.c can run them too. */
#ifndef KILN_TESTS_HOST_CASES_H
#define KILN_TESTS_HOST_CASES_H

#include "runtime/host/host.h"

/* Whether a call is large enough for threads and for several cache blocks. */
static inline bool case_is_large(int number)
{
    return number % 37 == 0;
}

/* A call is decided by `number` alone, and successive ones go through every length of the last
 * dimension up to 70. Returns whether the result was right, and mixes it into `hash`. */
typedef bool CaseFunction(Host *host, int number, uint64_t *hash);

typedef struct {
    const char *name;
    CaseFunction *run;
    int count;
    bool uses_extensions;
} CaseFamily;

enum { CASE_FAMILIES = 8 };
extern const CaseFamily case_families[CASE_FAMILIES];

#endif
