/* A line on a terminal that says what long work is doing. Short work, and standard error that is
 * not a terminal, get nothing. */
#ifndef KILN_CLI_PROGRESS_H
#define KILN_CLI_PROGRESS_H

#include <pthread.h>

#include "support/base.h"
#include "support/clock.h"

/* A thread redraws the line, so that it moves even while one long step runs. Starts zeroed. */
typedef struct {
    bool is_running, is_shown;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stopped;
    const char *stage; /* NULL while there is nothing to say */
    double fraction, started;
} Progress;

void progress_start(Progress *progress);
/* A kiln_progress. `stage` must last until the next update; a fraction of 0 shows no bar. */
void progress_update(void *progress, const char *stage, double fraction);
/* Wipes the line until the next update. */
void progress_clear(Progress *progress);
void progress_stop(Progress *progress);

#endif
