#include "runtime/wafer/timing/account.h"

enum { COMPUTE_TRACK, LINKS_TRACK, EDGE_TRACK };
enum { MOST_CELLS = 128 }; /* along a side of the map */

/* Traffic that has to cross the edge is put down to what lies behind that. */
static Bound bound_of(const Traffic *traffic)
{
    int busiest = 0;
    for (int store = 1; store < WAFER_STORE_COUNT; store++)
        busiest = traffic->store_cycles[store] > traffic->store_cycles[busiest] ? store : busiest;
    return !traffic->store_cycles[busiest] ? BOUND_MESH
           : busiest == WAFER_HOST         ? BOUND_IO
                                           : BOUND_DRAM;
}

static Lane *take_lane(Accountant *a, int64_t start, int64_t end)
{
    static const char *const names[LANE_TRACKS] = {
        [COMPUTE_TRACK] = "compute", [LINKS_TRACK] = "mesh", [EDGE_TRACK] = "edge"};
    int index = 0;
    while (index < a->lane_count && a->lanes[index].free_at > start)
        index++;
    if (index == a->lane_count && index < MOST_LANES) {
        for (int t = 0; t < LANE_TRACKS; t++)
            a->lanes[index].tracks[t] =
                tracks_create(&a->recording->tracks, names[t], "rectangles", index);
        a->lane_count++;
    }
    Lane *lane = &a->lanes[min_i64(index, MOST_LANES - 1)];
    lane->free_at = max_i64(lane->free_at, end);
    return lane;
}

/* The cores' work is shared between their two units as their busy cycles are. */
static void weigh_work(double *weights, const MeshCounts *counts, double cycles)
{
    double busy = counts->matrix_cycles + counts->lane_cycles;
    weights[BOUND_ISSUE] += busy > 0 ? 0 : cycles;
    weights[BOUND_MATRIX] += busy > 0 ? cycles * counts->matrix_cycles / busy : 0;
    weights[BOUND_VECTOR] += busy > 0 ? cycles * counts->lane_cycles / busy : 0;
}

/* A rectangle issues its first receive at once, but has nothing to do until that can start. */
static int first_step(const RectangleTrace *trace)
{
    int first = 0;
    while (first < trace->steps.count && !trace->steps.items[first].traffic)
        first++;
    return first < trace->steps.count && trace->steps.items[first].needs ? first : -1;
}

int64_t account_rectangle(Accountant *a, int kernel, const RectangleTrace *trace,
                          const RectangleTimes *times, int64_t origin)
{
    double *weights = a->recording->kernels[kernel].weights, work = 0;
    int first = first_step(trace);
    int64_t start = origin + (first < 0 ? 0 : times->steps[first].moves_at);
    const Lane *lane = take_lane(a, start, origin + times->end);
    for (int s = 0; s < trace->steps.count; s++) {
        const TraceStep *step = &trace->steps.items[s];
        StepTimes at = times->steps[s];
        if (s > first) {
            work += (double)step->cycles;
            tracks_add(&a->recording->tracks, lane->tracks[COMPUTE_TRACK],
                       (Slice){origin + at.works_at, origin + at.works_at + step->cycles,
                               step->cycles, kernel, SLICE_NO_INSTRUCTION});
        }
        if (!step->traffic)
            continue;
        Bound bound = bound_of(step->traffic);
        weights[bound] += (double)(at.end - at.moves_at);
        tracks_add(&a->recording->tracks,
                   lane->tracks[bound == BOUND_MESH ? LINKS_TRACK : EDGE_TRACK],
                   (Slice){origin + at.moves_at, origin + at.end, at.end - at.moves_at, kernel,
                           SLICE_NO_INSTRUCTION});
    }
    weigh_work(weights, &trace->counts.mesh, work);
    return start;
}

bool account_links(Recording *recording, const FloorPlan *plan, const int64_t *cycles)
{
    LinkCounter counter = links_numbering(&plan->mesh, wafer_has_exchange(&plan->program->target));
    CorePlace extent = floor_plan_extent(plan);
    LinkMap *map = &recording->links;
    int cell = (int)ceil_div(max_i64(max_i64(extent.x, extent.y), 1), MOST_CELLS);
    *map = (LinkMap){plan->mesh.width, plan->mesh.height, cell, (int)ceil_div(extent.x, cell),
                     (int)ceil_div(extent.y, cell)};
    map->cycles = ARENA_NEW(&recording->arena, int64_t, map->columns * map->rows);
    for (int link = 0; cycles && map->cycles && link < counter.link_count; link++) {
        CorePlace from, to;
        if (!cycles[link] || !links_ends(&counter, link, &from, &to))
            continue;
        /* A link from the host counts where it arrives. */
        CorePlace at = from.x < 0 || from.y < 0 ? to : from;
        int64_t column = min_i64(at.x / cell, map->columns - 1);
        int64_t *most = &map->cycles[min_i64(at.y / cell, map->rows - 1) * map->columns + column];
        *most = max_i64(*most, cycles[link]);
    }
    return map->cycles != NULL;
}
