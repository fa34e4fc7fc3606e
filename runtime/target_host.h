/* A host that computes as a described machine does. */
#ifndef KILN_RUNTIME_TARGET_HOST_H
#define KILN_RUNTIME_TARGET_HOST_H

#include "runtime/host/host.h"
#include "targets/target.h"

static inline HostSums target_host_sums(const Target *target)
{
    return (HostSums){(int)target->arithmetic.sum_bits,
                      target->arithmetic.overflow == OVERFLOW_SATURATE};
}

/* host_create, with the machine's integer sums. */
static inline Host *target_host_create(const Target *target, int threads, const char *simd_cap,
                                       Error *error)
{
    Host *host = host_create(threads, simd_cap, error);
    if (host)
        host_set_sums(host, target_host_sums(target));
    return host;
}

#endif
