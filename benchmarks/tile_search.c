/* Sets the tile search against timing every candidate, on seeded products and convolutions.
 *
 * Usage: tile_search [SHAPES [FIRST_SEED [FAMILY]]]
 *
 * The candidates are pins that fit. On a systolic machine they have sizes in multiples of the
 * array's side or whole, both loop orders, either operand stationary, and depths of 1 to 3. On a
 * SIMT machine they have the sizes of is_block_size, the operands of a matmul either way round,
 * and depths of 1 to 4. Those that cannot win, by a bound on their cycles, are not timed. Cycles
 * are simulated. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/compile.h"
#include "ir/builder.h"
#include "passes/pins.h"
#include "passes/simt/simt.h"
#include "runtime/timing.h"
#include "support/random.h"
#include "targets/simt_cost.h"

enum { USUAL_SHAPES = 50, USUAL_SIMT_SHAPES = 10, MOST_SIZES = 512, MOST_SETTINGS = 7 };

static const struct {
    const char *family, *name;
    DType dtype;
    double scale; /* of the shapes, so that a launch is not most of their time */
    const char *settings[MOST_SETTINGS];
} machines[] = {
    {"systolic", "128x128 ws, 16 MiB", DTYPE_BF16, 1},
    {"systolic",
     "64x64 os, 1 MiB",
     DTYPE_BF16,
     1,
     {"matrix.rows=64", "matrix.cols=64", "matrix.dataflow=os", "scratchpad.size=1MiB",
      "accumulator.size=256KiB", "dram.bandwidth=100GB/s", "vector.lanes=256"}},
    {"systolic",
     "32x32 is, 128 KiB",
     DTYPE_BF16,
     1,
     {"matrix.rows=32", "matrix.cols=32", "matrix.dataflow=is", "scratchpad.size=128KiB",
      "accumulator.size=32KiB", "dram.bandwidth=25GB/s", "vector.lanes=64"}},
    {"simt", "108 cores, bf16", DTYPE_BF16, 3},
    {"simt", "108 cores, f32", DTYPE_F32, 3},
    {"simt",
     "16 cores, 48 KiB, bf16",
     DTYPE_BF16,
     1,
     {"cores.count=16", "cores.launch=0.5us", "scratchpad.size=48KiB", "cache.size=4MiB",
      "cache.bandwidth=1TB/s", "dram.bandwidth=200GB/s"}},
};

/* A product, or with taps a convolution of a square image. The axes of a class are outermost first.
 */
typedef struct {
    Shape classes[ROLE_COUNT];
    int64_t taps, stride;
    DType dtype;
} Problem;

static int64_t some_size(uint64_t *seed, double scale, double least, double most)
{
    return (int64_t)(scale * least * pow(most / least, (double)(random_next(seed) % 1000) / 1000));
}

/* `scale` multiplies the bounds of the sizes, and its root those of an image's side. */
static Problem make_problem(uint64_t seed, DType dtype, double scale)
{
    Problem p = {
        .taps = seed % 2 ? 3 + 2 * (seed % 8 == 7) : 0, .stride = seed % 6 == 5 ? 2 : 1, dtype};
    p.classes[ROLE_N] = SHAPE(some_size(&seed, scale, 32, p.taps ? 300 : 900));
    int64_t m = p.taps ? some_size(&seed, sqrt(scale), 7, 40) : some_size(&seed, scale, 32, 900);
    int64_t k = some_size(&seed, scale, 16, p.taps ? 200 : 900);
    p.classes[ROLE_M] = p.taps ? SHAPE(m, m) : SHAPE(m);
    p.classes[ROLE_K] = p.taps ? SHAPE(p.taps, p.taps, k) : SHAPE(k);
    return p;
}

static IrGraph *build(const Problem *p, Error *error)
{
    IrBuilder b = {ir_graph_create(error), error};
    if (!b.graph)
        return NULL;
    const Shape *k = &p->classes[ROLE_K];
    int64_t m = p->classes[ROLE_M].dims[0], n = p->classes[ROLE_N].dims[0];
    int64_t depth = k->dims[k->rank - 1], side = m * p->stride, pad = p->taps / 2;
    IrWindow window = {2, {0}, {p->stride, p->stride}, {1, 1}, {pad, pad}, {pad, pad}};
    ir_set_origin(&b, "layer");
    IrValue x =
        ir_input(&b, "x", p->dtype, p->taps ? SHAPE(1, side, side, depth) : SHAPE(m, depth));
    IrValue w = ir_borrowed_constant(
        &b, p->dtype, p->taps ? SHAPE(p->taps, p->taps, depth, n) : SHAPE(depth, n), NULL);
    IrValue y = p->taps ? ir_conv(&b, x, w, &window, 1) : ir_matmul(&b, x, w);
    ir_output(&b, "y", ir_cast(&b, y, p->dtype));
    return b.graph;
}

/* INT64_MAX if the pin does not fit. Packing would change the axes that pins speak of. */
static int64_t count_cycles(const Problem *p, const Target *target, const TilePin *pin,
                            Explanation *explanation)
{
    Error error = {0};
    CompileOptions options = {target,
                              .level = COMPILE_MAX_LEVEL,
                              .disabled = (const char *[]){"pack"},
                              .disabled_count = 1,
                              .pins = pin,
                              .pin_count = pin != NULL,
                              .explanation = explanation};
    IrModule module = {build(p, &error)};
    Program *program = error_failed(&error) ? NULL : compile_module(module, &options, &error);
    Timing timing = {.total.cycles = INT64_MAX};
    if (program)
        timing_simulate(program, program->entries.items, (RunLimits){0}, &program->arena, &timing,
                        &error);
    if (error_failed(&error) && !strstr(error_message(&error), "pinned tile does not fit")) {
        fprintf(stderr, "%s\n", error_message(&error));
        exit(1);
    }
    error_clear(&error);
    program_destroy(program);
    return timing.total.cycles;
}

/* Multiples of the side along the innermost axis, and once that is whole any size along the next.
 */
static int list_sizes(const Shape *extents, int64_t side, Shape *sizes)
{
    Shape size = {extents->rank};
    for (int d = 0; d < size.rank; d++)
        size.dims[d] = 1;
    int count = 0;
    for (int d = size.rank - 1; d >= 0; d--, side = 1) {
        for (int64_t n = count ? 2 : side; n - side < extents->dims[d]; n += side) {
            size.dims[d] = min_i64(n, extents->dims[d]);
            sizes[count++] = size;
        }
    }
    return count;
}

static bool is_power_of_two(int64_t size)
{
    return (size & (size - 1)) == 0;
}

/* The smallest multiple of the step for its number of tiles, or a power of two. */
static bool cuts_well(int64_t extent, int64_t size, int64_t step)
{
    return size <= step || size == extent || is_power_of_two(size) ||
           ceil_div(extent, size - step) > ceil_div(extent, size);
}

/* Each size cuts its axis well, in steps of the matrix unit. An image is cut into patches that fill
 * their steps to 7/8. Along k come all taps or a row of them, with channels in powers of two. */
static bool is_block_size(const Shape *extents, const Shape *size, ContractionRole role,
                          int64_t step)
{
    enum { LONGEST_SIDE = 256 };
    const int64_t *whole = extents->dims, *part = size->dims;
    int64_t points = shape_elements(size);
    if (size->rank == 1)
        return cuts_well(*whole, *part, step) && (role == ROLE_K || points <= LONGEST_SIDE);
    if (role == ROLE_K)
        return (part[0] == 1 || part[0] == whole[0]) && part[1] == whole[1] &&
               (part[2] == whole[2] || is_power_of_two(part[2]));
    return cuts_well(whole[0], part[0], 1) && cuts_well(whole[1], part[1], 1) &&
           points <= LONGEST_SIDE && 8 * points >= 7 * round_up(points, step);
}

static int list_block_sizes(const Shape *extents, ContractionRole role, int64_t step, Shape *sizes)
{
    Shape counts = *extents, size = *extents;
    int last = extents->rank - 1, count = 0;
    int64_t at[MAX_RANK] = {0}, unit = role == ROLE_M && last ? 1 : step;
    counts.dims[last] = ceil_div(extents->dims[last], unit);
    do {
        for (int d = 0; d <= last; d++)
            size.dims[d] = min_i64((at[d] + 1) * (d == last ? unit : 1), extents->dims[d]);
        if (is_block_size(extents, &size, role, step))
            sizes[count++] = size;
    } while (shape_next(&counts, counts.rank, at));
    return count;
}

/* What a block asks of its core's units, in cycles. */
typedef struct {
    double loads, stores, matrix;
    double writes, reads[SIDE_COUNT]; /* of shared memory, if each side is read once */
} CoreLoad;

/* The rows or columns of the image that are loaded for some positions, `taps` at a time. */
static int64_t count_lines(const Problem *p, int64_t start, int64_t size, int64_t taps)
{
    int64_t lines = 0, side = p->classes[ROLE_M].dims[0] * p->stride;
    for (int64_t tap = 0; tap < p->taps; tap += taps) {
        int64_t first = start * p->stride + tap - p->taps / 2;
        int64_t span = min_i64(first + (size - 1) * p->stride + taps, side) - max_i64(first, 0);
        lines += max_i64(taps == 1 ? span / p->stride : span, 0);
    }
    return lines;
}

/* Blocks are numbered along n first. */
static CoreLoad block_demand(const Problem *p, const Target *target, const TilePin *pin,
                             int64_t block, int64_t blocks)
{
    const Shape *k = &p->classes[ROLE_K];
    int64_t sizes[ROLE_COUNT] = {1, 1, 1, 1}, inputs = k->dims[k->rank - 1];
    for (int role = ROLE_N; role >= ROLE_M; role--) {
        for (int d = p->classes[role].rank - 1; d >= 0; d--) {
            int64_t extent = p->classes[role].dims[d], size = pin->sizes[role].dims[d];
            int64_t start = block % ceil_div(extent, size) * size;
            block /= ceil_div(extent, size);
            size = min_i64(size, extent - start);
            sizes[role] *= size;
            if (role == ROLE_M)
                inputs *= p->taps ? count_lines(p, start, size, pin->sizes[ROLE_K].dims[d]) : size;
        }
    }
    bool is_swapped = pin->rest.mappings >> MAP_MATRIX_SWAPPED & 1;
    int64_t rows = sizes[is_swapped ? ROLE_N : ROLE_M],
            columns = sizes[is_swapped ? ROLE_M : ROLE_N];
    int64_t depth = shape_elements(k);
    double size = (double)dtype_size(p->dtype), loaded = (double)(inputs + sizes[ROLE_N] * depth);
    double port = simt_port_bytes_per_cycle(target, (double)blocks) / size;
    double shared = simt_shared_bytes_per_cycle(target) / size;
    return (CoreLoad){loaded / port,
                      (double)(rows * columns) / port,
                      simt_mma_cost(target, p->dtype, rows, columns, depth).matrix_cycles,
                      loaded / shared,
                      {(double)(rows * depth) / shared, (double)(columns * depth) / shared}};
}

static int64_t count_tiles(const Problem *p, const TilePin *pin, ContractionRole role)
{
    int64_t tiles = 1;
    for (int d = 0; d < p->classes[role].rank; d++)
        tiles *= ceil_div(p->classes[role].dims[d], pin->sizes[role].dims[d]);
    return tiles;
}

/* No launch of these tiles is faster, by the rules of docs/timing-simt.md, than the work of the
 * first core on any unit, or than the first block's path. With more warps that has more matrix
 * units, but reads its operands more often. */
static double least_launch_cycles(const Problem *p, const Target *target, const TilePin *pin)
{
    int64_t blocks = count_tiles(p, pin, ROLE_M) * count_tiles(p, pin, ROLE_N);
    CoreLoad core = {0}, first = block_demand(p, target, pin, 0, blocks);
    for (int64_t block = 0; block < blocks; block += target->cores.count) {
        CoreLoad demand = block_demand(p, target, pin, block, blocks);
        core.loads += demand.loads, core.stores += demand.stores;
        core.matrix += demand.matrix, core.writes += demand.writes;
        for (int side = 0; side < SIDE_COUNT; side++)
            core.reads[side] += demand.reads[side];
    }
    double latency = simt_global_latency_cycles(target, false), least = INFINITY;
    double turns = (double)count_tiles(p, pin, ROLE_K), depth = pin->rest.depth;
    double waits = ceil(turns / fmax(depth - 1, 1)) * latency, units = (double)target->matrix.count;
    for (int down = 1; down <= SIMT_MOST_WARPS; down++) {
        for (int across = 1; down * across <= SIMT_MOST_WARPS; across++) {
            double work = fmax(first.matrix / fmin(down * across, units),
                               first.reads[SIDE_ROWS] * across + first.reads[SIDE_COLUMNS] * down);
            double path =
                depth == 1
                    ? waits + first.loads + work
                    : fmax(waits,
                           latency + fmax(first.loads,
                                          work + first.writes * (1 - (depth - 1) / (turns - 1))));
            double shared =
                core.writes + core.reads[SIDE_ROWS] * across + core.reads[SIDE_COLUMNS] * down;
            least = fmin(least, fmax(path + first.stores, shared));
        }
    }
    least = fmax(least, fmax(core.loads + core.stores, latency + core.matrix / units));
    return simt_launch_cycles(target) + least;
}

typedef struct {
    const Problem *problem;
    const Target *target;
    int64_t best, timed;
    TilePin fastest;
} Trials;

static void time_pin(Trials *t, const TilePin *pin)
{
    bool is_simt = t->target->family == FAMILY_SIMT;
    if (is_simt && pin->rest.depth > count_tiles(t->problem, pin, ROLE_K))
        return;
    double least = is_simt ? least_launch_cycles(t->problem, t->target, pin) : 0;
    if (least >= (double)t->best)
        return;
    int64_t cycles = count_cycles(t->problem, t->target, pin, NULL);
    if ((double)cycles < least) {
        fprintf(stderr, "a candidate takes %" PRId64 " cycles, below its bound of %.0f\n", cycles,
                least);
        exit(1);
    }
    t->timed += cycles < INT64_MAX;
    if (cycles < t->best)
        t->best = cycles, t->fastest = *pin;
}

/* The order of a grid changes nothing while the L2 holds all the operands. */
static void time_mapping(Trials *t, ContractionMapping mapping)
{
    static Shape sizes[ROLE_COUNT][MOST_SIZES];
    const Target *target = t->target;
    bool is_simt = target->family == FAMILY_SIMT, is_swapped = mapping == MAP_MATRIX_SWAPPED;
    const int64_t steps[] = {[ROLE_M] = target->matrix.shape[is_swapped],
                             [ROLE_N] = target->matrix.shape[!is_swapped],
                             [ROLE_K] = target->matrix.shape[2]};
    enum { ORDER = ROLE_COUNT, DEPTH, RANK };
    Shape choices = {RANK, {1, [ORDER] = is_simt ? 1 : 2, [DEPTH] = is_simt ? 4 : 3}};
    for (ContractionRole role = ROLE_M; role < ROLE_COUNT; role++) {
        const Shape *extents = &t->problem->classes[role];
        choices.dims[role] = is_simt ? list_block_sizes(extents, role, steps[role], sizes[role])
                                     : list_sizes(extents, target->matrix.rows, sizes[role]);
    }
    int64_t at[MAX_RANK] = {0};
    do {
        TilePin pin = {"layer", .rest = {.outer = at[ORDER] ? ROLE_N : ROLE_M,
                                         .mappings = 1u << mapping,
                                         .depth = 1 + (int)at[DEPTH],
                                         .is_set = true}};
        for (int role = ROLE_M; role < ROLE_COUNT; role++)
            pin.sizes[role] = sizes[role][at[role]];
        time_pin(t, &pin);
    } while (shape_next(&choices, RANK, at));
}

/* Returns the search's cycles over the best, and shows both tiles if it is well behind. On a SIMT
 * machine the best includes the search's own, which lets the bound rule out most candidates. */
static double compare(const Problem *p, const Target *target, uint64_t seed, int64_t *timed)
{
    Explanation explanation = {0};
    int64_t chosen = count_cycles(p, target, NULL, &explanation);
    Trials t = {p, target, target->family == FAMILY_SIMT ? chosen : INT64_MAX};
    time_mapping(&t, MAP_MATRIX);
    if (target->family != FAMILY_SIMT || !p->taps)
        time_mapping(&t, MAP_MATRIX_SWAPPED);
    *timed += t.timed;
    double ratio = (double)chosen / (double)t.best;
    if (ratio > 1.02)
        count_cycles(p, target, &t.fastest, &explanation);
    for (int k = 0; k < explanation.kernels.count && ratio > 1.02; k++) {
        const ExplainedKernel *kernel = &explanation.kernels.items[k];
        fprintf(stderr, "seed %" PRIu64 ", %s: %s %s, %" PRId64 " cycles\n", seed, kernel->axes,
                kernel->is_pinned ? "best" : "chosen", kernel->tiles.items->tile,
                kernel->tiles.items->cycles);
    }
    arena_free(&explanation.arena);
    return ratio;
}

int main(int count, char **words)
{
    uint64_t asked = count > 1 ? strtoull(words[1], NULL, 10) : 0;
    uint64_t first = count > 2 ? strtoull(words[2], NULL, 10) : 0;
    puts("| Machine | Candidates timed | Mean | Worst | Its seed |\n|---|--:|--:|--:|--:|");
    for (int m = 0; m < COUNT_OF(machines); m++) {
        if (count > 3 && strcmp(words[3], machines[m].family) != 0)
            continue;
        Error error = {0};
        Target target;
        int settings = 0;
        while (settings < MOST_SETTINGS && machines[m].settings[settings])
            settings++;
        if (!target_load(&target, machines[m].family, machines[m].settings, settings, &error)) {
            fprintf(stderr, "%s\n", error_message(&error));
            return 1;
        }
        uint64_t shapes = asked                          ? asked
                          : target.family == FAMILY_SIMT ? USUAL_SIMT_SHAPES
                                                         : USUAL_SHAPES;
        double logs = 0, worst = 0;
        uint64_t worst_seed = 0;
        int64_t timed = 0;
        for (uint64_t seed = first; seed < first + shapes; seed++) {
            Problem p = make_problem(seed, machines[m].dtype, machines[m].scale);
            double ratio = compare(&p, &target, seed, &timed);
            logs += log(ratio);
            if (ratio > worst)
                worst = ratio, worst_seed = seed;
        }
        printf("| %s, %s | %" PRId64 " | %.3f | %.3f | %" PRIu64 " |\n", machines[m].family,
               machines[m].name, timed, exp(logs / (double)shapes), worst, worst_seed);
        fflush(stdout);
    }
    return 0;
}
