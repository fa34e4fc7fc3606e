/* How the caller of long work hears of its progress, and stops it.
 *
 * A cancellation sticks until it is reset. So work that swallows the error, as a search does that
 * of one candidate, meets it again at its next step. Every function takes NULL for no monitor. */
#ifndef KILN_SUPPORT_MONITOR_H
#define KILN_SUPPORT_MONITOR_H

#include <stdatomic.h>

#include "support/file.h"

typedef struct kiln_monitor {
    void (*progress)(void *context, const char *stage, double fraction); /* or NULL */
    void *context;
    atomic_bool is_cancelled;
} Monitor;

static inline bool monitor_is_cancelled(const Monitor *monitor)
{
    return monitor && atomic_load_explicit(&monitor->is_cancelled, memory_order_relaxed);
}

/* Fails once the work is cancelled. That replaces any error that the cancelling has led to. */
bool monitor_check(const Monitor *monitor, Error *error);
/* Tells the share of a stage that is done, and then checks. */
bool monitor_report(const Monitor *monitor, const char *stage, double fraction, Error *error);

/* Reports the share of `size_bytes` that has gone on into `sink`. */
typedef struct {
    const Monitor *monitor;
    const char *stage;
    Sink sink;
    int64_t size_bytes, done_bytes;
} MonitoredSink;

Sink monitor_sink(MonitoredSink *monitored);

#endif
