/* Three cuts are weighed by the cost model: the fewest sections that can stage one operand, those
 * for the other, and the cut that stages both with the least traffic. */
#include "passes/sections.h"

#include <math.h>
#include <stdlib.h>

#include "passes/staging.h"

/* Each is code of its own. */
enum { MOST_SECTIONS = 256 };
/* The search that finds the costs is coarse. */
static const double least_gain = 0.05;

/* The longest axis of a role, and the bytes that could be staged and vary along it. */
typedef struct {
    int axis;
    int64_t extent, grain;
    double bytes;
} Side;

static Side find_side(const Kernel *kernel, ContractionRole role, const Target *target)
{
    Side side = {.grain = max_i64(max_i64(target->matrix.rows, target->matrix.cols), 2)};
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (kernel_axis_role(kernel, a) == role && kernel->nest.dims[a] > side.extent)
            side.axis = a, side.extent = kernel->nest.dims[a];
    }
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->contraction;
         step++) {
        if (side.extent && axes_have(step->axes, side.axis) && step->axes & kernel->reduced)
            side.bytes += (double)staging_bytes(kernel, step);
    }
    return side;
}

/* Cuts a side evenly, in whole grains, into sections of at most `room` bytes. False if there is no
 * such cut, or its last section would be shorter than a nest may be. */
static bool cut(Sections *sections, int index, Side side, double room)
{
    double most = side.bytes > room ? floor(room / side.bytes * (double)side.extent) : INFINITY;
    int64_t size = side.extent;
    if (most < (double)side.grain)
        return false;
    if (most < (double)side.extent) {
        int64_t count = ceil_div(side.extent, (int64_t)most / side.grain * side.grain);
        size = round_up(ceil_div(side.extent, count), side.grain);
    }
    sections->axes[index] = side.axis;
    sections->sizes[index] = size;
    sections->counts[index] = ceil_div(side.extent, size);
    return side.extent % size != 1 && sections->counts[index] <= MOST_SECTIONS;
}

/* Each operand is staged once for every section of the other, so they do best to share the room. */
static bool cut_both(Sections *sections, const Side *sides, double room)
{
    return cut(sections, 0, sides[0], fmax(room / 2, room - sides[1].bytes)) &&
           cut(sections, 1, sides[1],
               room - sides[0].bytes * (double)sections->sizes[0] / (double)sides[0].extent);
}

void sections_take(Kernel *section, const Kernel *whole, const Sections *sections, int index)
{
    *section = *whole;
    const int64_t places[] = {index / sections->counts[1], index % sections->counts[1]};
    for (int i = 0; i < 2; i++) {
        if (sections->counts[i] == 1)
            continue;
        int axis = sections->axes[i];
        int64_t start = places[i] * sections->sizes[i];
        section->nest.dims[axis] = min_i64(sections->sizes[i], whole->nest.dims[axis] - start);
        kernel_access_skip(&section->store, axis, start);
        for (KernelStep *step = section->steps; step < section->steps + section->step_count;
             step++) {
            kernel_access_skip(&step->access, axis, start);
            step->access.is_packable = false;
        }
    }
}

/* By the first section, scaled to the whole. */
static double cost_of(const Sections *sections, const Kernel *whole, Kernel *room,
                      TileChooser *costs, const PassContext *context, Error *error)
{
    sections_take(room, whole, sections, 0);
    uint32_t all = kernel_all_axes(whole);
    return tile_least_cost(costs, room, context, error) * kernel_points(whole, all) /
           kernel_points(room, all);
}

bool sections_choose(Sections *sections, const Kernel *whole, TileChooser *costs,
                     const PassContext *context, Error *error)
{
    *sections = (Sections){.counts = {1, 1}};
    if (!whole->staging_bytes || whole->contraction < 0 || kernel_is_attention(whole) ||
        whole->pin.is_set || kernel_has_lengths(whole) || whole->portion.block ||
        !context->search_tiles)
        return true;
    const Side sides[] = {find_side(whole, ROLE_M, context->target),
                          find_side(whole, ROLE_N, context->target)};
    double room = (double)whole->staging_bytes;
    if (!sides[0].extent || !sides[1].extent || sides[0].bytes + sides[1].bytes <= room)
        return true;
    Kernel *section = malloc(sizeof *section);
    if (!section)
        return error_no_memory(error);
    double best = (1 - least_gain) * cost_of(sections, whole, section, costs, context, error);
    for (int way = 0; way < 3 && !error_failed(error); way++) {
        Sections tried = {.counts = {1, 1}};
        if (!(way < 2 ? cut(&tried, way, sides[way], room) : cut_both(&tried, sides, room)) ||
            sections_count(&tried) == 1 || sections_count(&tried) > MOST_SECTIONS)
            continue;
        double cost = cost_of(&tried, whole, section, costs, context, error);
        if (cost < best)
            best = cost, *sections = tried;
    }
    free(section);
    return !error_failed(error);
}
