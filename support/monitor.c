#include "support/monitor.h"

#include <math.h>

enum { REPORTED_BYTES = 16 << 20 };

bool monitor_check(const Monitor *monitor, Error *error)
{
    if (!monitor_is_cancelled(monitor))
        return true;
    error_clear(error);
    return error_set(error, ERROR_CANCELLED, "the work was cancelled");
}

bool monitor_report(const Monitor *monitor, const char *stage, double fraction, Error *error)
{
    if (monitor && monitor->progress && !monitor_is_cancelled(monitor))
        monitor->progress(monitor->context, stage, fraction);
    return monitor_check(monitor, error);
}

static bool write_monitored(void *context, const void *bytes, size_t size, Error *error)
{
    MonitoredSink *m = context;
    for (size_t done = 0, part; done < size; done += part) {
        part = size - done < REPORTED_BYTES ? size - done : REPORTED_BYTES;
        m->done_bytes += (int64_t)part;
        double fraction = fmin((double)m->done_bytes / (double)max_i64(m->size_bytes, 1), 1);
        if (!sink_write(&m->sink, (const char *)bytes + done, part, error) ||
            !monitor_report(m->monitor, m->stage, fraction, error))
            return false;
    }
    return true;
}

Sink monitor_sink(MonitoredSink *monitored)
{
    return (Sink){write_monitored, monitored};
}
