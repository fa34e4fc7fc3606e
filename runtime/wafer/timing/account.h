/* Fills in the recording of a wafer's run. */
#ifndef KILN_RUNTIME_WAFER_TIMING_ACCOUNT_H
#define KILN_RUNTIME_WAFER_TIMING_ACCOUNT_H

#include "runtime/recording.h"
#include "runtime/wafer/timing/trace.h"

enum { MOST_LANES = 16, LANE_TRACKS = 3 };

/* Rectangles that run at the same time get lanes of their own, while those last. */
typedef struct {
    int64_t free_at;
    int tracks[LANE_TRACKS];
} Lane;

/* Starts zeroed, but for the recording. */
typedef struct {
    Recording *recording;
    Lane lanes[MOST_LANES];
    int lane_count;
} Accountant;

/* For one run of a rectangle of `kernel`, whose times count from `origin`. Gives the cycle at which
 * it began to work. */
int64_t account_rectangle(Accountant *accountant, int kernel, const RectangleTrace *trace,
                          const RectangleTimes *times, int64_t origin);
/* `cycles` has the load of each link, or is NULL. False when memory runs out. */
bool account_links(Recording *recording, const FloorPlan *plan, const int64_t *cycles);

#endif
