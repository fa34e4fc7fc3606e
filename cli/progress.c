#include "cli/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WIPE_LINE "\r\033[K"
enum { BAR_WIDTH = 20, REDRAW_NANOSECONDS = 250000000, NANOSECONDS = 1000000000 };

static void draw(Progress *progress)
{
    fprintf(stderr, WIPE_LINE "%5.1f s  %s", clock_seconds() - progress->started, progress->stage);
    if (progress->fraction > 0) {
        int filled = (int)(progress->fraction * BAR_WIDTH);
        fprintf(stderr, " [%-*.*s] %.0f%%", BAR_WIDTH, filled, "####################",
                100 * progress->fraction);
    }
    progress->is_shown = true;
}

static void *redraw_until_stopped(void *context)
{
    Progress *progress = context;
    pthread_mutex_lock(&progress->lock);
    while (progress->is_running) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += REDRAW_NANOSECONDS;
        until.tv_sec += until.tv_nsec / NANOSECONDS;
        until.tv_nsec %= NANOSECONDS;
        if (pthread_cond_timedwait(&progress->stopped, &progress->lock, &until) != 0 &&
            progress->stage)
            draw(progress);
    }
    pthread_mutex_unlock(&progress->lock);
    return NULL;
}

void progress_start(Progress *progress)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    *progress = (Progress){.is_running = true,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .stopped = PTHREAD_COND_INITIALIZER,
                           .started = clock_seconds()};
    if (pthread_create(&progress->thread, NULL, redraw_until_stopped, progress) != 0)
        progress->is_running = false;
}

void progress_update(void *context, const char *stage, double fraction)
{
    Progress *progress = context;
    if (!progress->is_running)
        return;
    pthread_mutex_lock(&progress->lock);
    progress->stage = stage;
    progress->fraction = fraction;
    if (!stage && progress->is_shown) {
        fputs(WIPE_LINE, stderr);
        progress->is_shown = false;
    }
    pthread_mutex_unlock(&progress->lock);
}

void progress_clear(Progress *progress)
{
    progress_update(progress, NULL, 0);
}

void progress_stop(Progress *progress)
{
    if (!progress->is_running)
        return;
    progress_clear(progress);
    pthread_mutex_lock(&progress->lock);
    progress->is_running = false;
    pthread_cond_signal(&progress->stopped);
    pthread_mutex_unlock(&progress->lock);
    pthread_join(progress->thread, NULL);
}
