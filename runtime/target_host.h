/* A host that computes as a described machine does. */
#ifndef KILN_RUNTIME_TARGET_HOST_H
#define KILN_RUNTIME_TARGET_HOST_H

#include "runtime/host/host.h"
#include "targets/target.h"

/* host_create, with the machine's integer sums. */
static inline Host *target_host_create(const Target *target, int threads, const char *simd_cap,
                                       Error *error)
{
    Host *host = host_create(threads, simd_cap, error);
    if (host)
        host_set_sums(host, (HostSums){(int)target->arithmetic.sum_bits,
                                       target->arithmetic.overflow == OVERFLOW_SATURATE});
    return host;
}

#endif
