/* One input's way through a stretch of an entry, as steps and the events between them. No program
 * can tell its inputs apart, so the same trace serves for every one. */
#ifndef KILN_RUNTIME_WAFER_TIMING_TRACE_H
#define KILN_RUNTIME_WAFER_TIMING_TRACE_H

#include "runtime/timing.h"
#include "runtime/wafer/timing/routes.h"

enum { NO_EVENT = -1 };

/* An event of this input, or of the one `lag` before it. */
typedef struct Need {
    int event, lag;
    const struct Need *next;
} Need;

/* A rectangle works for `cycles`, waits for its needs, does its traffic, and fires its event. */
typedef struct {
    int64_t cycles;
    const Need *needs;
    const Traffic *traffic; /* or NULL */
    int event;
} TraceStep;

typedef struct {
    ARRAY(TraceStep) steps;
    TimingCounts counts;
} RectangleTrace;

typedef struct {
    const FloorPlan *plan;
    Arena arena;
    Router *router;
    Stretch stretch;
    RectangleTrace *rectangles; /* those of the stretch */
    int64_t runs;               /* of the stretch, that this trace has stood for */
    int event_count, longest_lag;
    int64_t step_count, link_count; /* the latter is of the links that its steps load, in all */
} Trace;

/* Is told of each stretch as it ends, of each instruction between them, and of each trace before it
 * is freed. A stretch that runs often is recorded ever more rarely, and the last trace stands for
 * the runs between. */
typedef struct {
    bool (*stretch)(void *context, const Trace *trace, bool halts, Error *error);
    bool (*instruction)(void *context, const Peek *site, Error *error);
    void (*release)(void *context, const Trace *trace);
    void *context;
} TraceListener;

bool trace_record(const FloorPlan *plan, const Launch *launch, const TraceListener *listener,
                  Error *error);

typedef struct {
    int64_t works_at, moves_at, end; /* the last two only if it has traffic */
} StepTimes;

typedef struct {
    int64_t end;         /* of the first input */
    int64_t busy_cycles; /* of that input, without the waits for other programs */
    StepTimes *steps;    /* the caller gives room for that input's, or NULL */
} RectangleTimes;

/* So many inputs are offered at once to a cold machine, which runs until `measured` are done. */
typedef struct {
    int offered, measured;
    bool ignores_contention; /* each instruction then has the fabric to itself */
} Stream;

/* Gives the cycle at which each measured input was done, and unless `times` is NULL, each
 * rectangle's. */
bool trace_replay(const Trace *trace, Stream stream, int64_t *ends, RectangleTimes *times,
                  Error *error);

#endif
