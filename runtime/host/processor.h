/* What the host's processor can run. */
#ifndef KILN_RUNTIME_HOST_PROCESSOR_H
#define KILN_RUNTIME_HOST_PROCESSOR_H

#include "runtime/host/kernels.h"

/* Instructions that only some processors of a level have. */
enum {
    EXTENSION_QUADS = 1 << 0,       /* VPDPBUSD, or SDOT and UDOT */
    EXTENSION_FUSED_PAIRS = 1 << 1, /* VPDPWSSD */
    EXTENSION_BF16 = 1 << 2,        /* VDPBF16PS */
};

typedef struct {
    const char *name;
    const Kernels *kernels;   /* NULL if the processor lacks the level */
    unsigned extensions;      /* those that it has at this level */
    unsigned slow_extensions; /* those of them that are slower than doing without */
} SimdLevel;

enum { SIMD_LEVEL_COUNT = 4 };

/* Best first; the last runs anywhere. */
SimdLevel processor_level(int index);

#endif
