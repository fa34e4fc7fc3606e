/* Products whose factors are packed, scaled or sparse, as support/factors.h defines them. */
#ifndef KILN_RUNTIME_HOST_DECODE_H
#define KILN_RUNTIME_HOST_DECODE_H

#include "runtime/host/host.h"
#include "runtime/host/kernels.h"
#include "support/factors.h"

/* Whether host_contract takes them as they lie. */
static inline bool factors_are_direct(unsigned extras, DType a, DType b)
{
    return factors_are_plain(extras, a, b) || (!extras && dtype_is_f8(a) && dtype_is_f8(b));
}

/* As host_contract, on the factors' decoded types. `inputs` are as `extras` says. False if memory
 * runs out. */
bool host_contract_factors(Host *host, const Shape *shape, const View *result, const View *inputs,
                           unsigned extras, bool accumulate);

/* The part's element for k in a line is at `data` + depth[k] + lines[line] bytes. */
typedef struct {
    const char *data; /* NULL for an extra that is missing */
    DType dtype;
    const int64_t *depth, *lines;
} DecodedPart;

/* The work of Kernels.decode, whose first k is a multiple of SPARSE_RUN in the product's. */
typedef struct Decoding {
    DecodedPart parts[FACTOR_PARTS];
    int64_t depth, lines;
    DType dtype;
    char *rows;    /* one for each k */
    int64_t pitch; /* between them, in elements: that of decoding_pitch */
} Decoding;

/* Rows are written in whole vectors, and do not all fall into the same sets of a cache. */
static inline int64_t decoding_pitch(int64_t lines)
{
    return (ceil_div(lines, MAX_LANES) | 1) * MAX_LANES;
}

#endif
