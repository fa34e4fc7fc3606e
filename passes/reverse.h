/* Kernels are visited last first, so what is gathered from them has to be turned round. */
#ifndef KILN_PASSES_REVERSE_H
#define KILN_PASSES_REVERSE_H

/* The arguments are evaluated more than once. */
#define REVERSE(items, count)                                                  \
    do {                                                                       \
        for (int low_ = 0, high_ = (count)-1; low_ < high_; low_++, high_--) { \
            __typeof__(*(items)) swapped_ = (items)[low_];                     \
            (items)[low_] = (items)[high_];                                    \
            (items)[high_] = swapped_;                                         \
        }                                                                      \
    } while (0)

#endif
