/* A caller of the library may round in another way, or flush denormals. Work whose result must not
 * depend on that lies between these two calls. Threads keep the arithmetic that they start with. */
#ifndef KILN_SUPPORT_ARITHMETIC_H
#define KILN_SUPPORT_ARITHMETIC_H

#include <fenv.h>

/* Returns the caller's. */
static inline fenv_t arithmetic_enter(void)
{
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}

static inline void arithmetic_leave(const fenv_t *callers)
{
    fesetenv(callers);
}

#endif
