#include "support/crew.h"

#include <pthread.h>
#include <stdlib.h>

/* No less than the first thread has, whatever the system gives to others. */
enum { STACK_BYTES = 16 << 20 };

void crew_work(int threads, void *(*work)(void *context), void *context)
{
    pthread_t *others = threads > 1 ? malloc((size_t)threads * sizeof *others) : NULL;
    pthread_attr_t attributes;
    int started = 0;
    if (others && pthread_attr_init(&attributes) == 0) {
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        while (started < threads - 1 &&
               pthread_create(&others[started], &attributes, work, context) == 0)
            started++;
        pthread_attr_destroy(&attributes);
    }
    work(context);
    for (int i = 0; i < started; i++)
        pthread_join(others[i], NULL);
    free(others);
}
