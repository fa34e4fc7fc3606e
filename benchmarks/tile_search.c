/* Sets the tile search against timing every candidate, on seeded products and convolutions.
 *
 * Usage: tile_search [SHAPES [FIRST_SEED]]
 *
 * The candidates are all pins that fit: sizes in multiples of the array's side or whole, both loop
 * orders, either operand stationary, and depths of 1 to 3. Cycles are simulated. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler/compile.h"
#include "ir/builder.h"
#include "passes/pins.h"
#include "runtime/timing.h"
#include "support/random.h"

enum { USUAL_SHAPES = 50, MOST_SIZES = 128, MOST_DEPTH = 3, MOST_SETTINGS = 7 };

static const struct {
    const char *name, *settings[MOST_SETTINGS];
} machines[] = {
    {"128x128 ws, 16 MiB", {NULL}},
    {"64x64 os, 1 MiB",
     {"matrix.rows=64", "matrix.cols=64", "matrix.dataflow=os", "scratchpad.size=1MiB",
      "accumulator.size=256KiB", "dram.bandwidth=100GB/s", "vector.lanes=256"}},
    {"32x32 is, 128 KiB",
     {"matrix.rows=32", "matrix.cols=32", "matrix.dataflow=is", "scratchpad.size=128KiB",
      "accumulator.size=32KiB", "dram.bandwidth=25GB/s", "vector.lanes=64"}},
};

/* A product, or with taps a convolution of a square image. The axes of a class are outermost first.
 */
typedef struct {
    Shape classes[ROLE_COUNT];
    int64_t taps, stride;
} Problem;

static int64_t some_size(uint64_t *seed, double least, double most)
{
    return (int64_t)(least * pow(most / least, (double)(random_next(seed) % 1000) / 1000));
}

static Problem make_problem(uint64_t seed)
{
    Problem p = {.taps = seed % 2 ? 3 + 2 * (seed % 8 == 7) : 0, .stride = seed % 6 == 5 ? 2 : 1};
    p.classes[ROLE_N] = SHAPE(some_size(&seed, 32, p.taps ? 300 : 900));
    int64_t m = p.taps ? some_size(&seed, 7, 40) : some_size(&seed, 32, 900);
    int64_t k = some_size(&seed, 16, p.taps ? 200 : 900);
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
        ir_input(&b, "x", DTYPE_BF16, p->taps ? SHAPE(1, side, side, depth) : SHAPE(m, depth));
    IrValue w = ir_borrowed_constant(
        &b, DTYPE_BF16, p->taps ? SHAPE(p->taps, p->taps, depth, n) : SHAPE(depth, n), NULL);
    IrValue y = p->taps ? ir_conv(&b, x, w, &window, 1) : ir_matmul(&b, x, w);
    ir_output(&b, "y", ir_cast(&b, y, DTYPE_BF16));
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
        timing_simulate(program, program->entries.items, 0, &program->arena, &timing, &error);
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

static int64_t time_all(const Problem *p, const Target *target, int64_t *timed, TilePin *fastest)
{
    static Shape sizes[ROLE_COUNT][MOST_SIZES];
    enum { ORDER = ROLE_COUNT, SWAP, DEPTH, RANK };
    Shape choices = {RANK, {1, [ORDER] = 2, [SWAP] = 2, [DEPTH] = MOST_DEPTH}};
    for (int role = ROLE_M; role < ROLE_COUNT; role++)
        choices.dims[role] = list_sizes(&p->classes[role], target->matrix.rows, sizes[role]);
    int64_t best = INT64_MAX, at[MAX_RANK] = {0};
    do {
        TilePin pin = {"layer",
                       .rest = {.outer = at[ORDER] ? ROLE_N : ROLE_M,
                                .mappings = 1u << (at[SWAP] ? MAP_MATRIX_SWAPPED : MAP_MATRIX),
                                .depth = 1 + (int)at[DEPTH],
                                .is_set = true}};
        for (int role = ROLE_M; role < ROLE_COUNT; role++)
            pin.sizes[role] = sizes[role][at[role]];
        int64_t cycles = count_cycles(p, target, &pin, NULL);
        *timed += cycles < INT64_MAX;
        if (cycles < best)
            best = cycles, *fastest = pin;
    } while (shape_next(&choices, RANK, at));
    return best;
}

/* Returns the search's cycles over the best, and shows both tiles if it is well behind. */
static double compare(const Problem *p, const Target *target, uint64_t seed, int64_t *timed)
{
    TilePin fastest = {0};
    int64_t best = time_all(p, target, timed, &fastest);
    Explanation explanation = {0};
    double ratio = (double)count_cycles(p, target, NULL, &explanation) / (double)best;
    if (ratio > 1.02)
        count_cycles(p, target, &fastest, &explanation);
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
    uint64_t shapes = count > 1 ? strtoull(words[1], NULL, 10) : USUAL_SHAPES;
    uint64_t first = count > 2 ? strtoull(words[2], NULL, 10) : 0;
    puts("| Machine | Candidates timed | Mean | Worst | Its seed |\n|---|--:|--:|--:|--:|");
    for (int m = 0; m < COUNT_OF(machines) && shapes; m++) {
        Error error = {0};
        Target target;
        int settings = 0;
        while (settings < MOST_SETTINGS && machines[m].settings[settings])
            settings++;
        if (!target_load(&target, "systolic", machines[m].settings, settings, &error)) {
            fprintf(stderr, "%s\n", error_message(&error));
            return 1;
        }
        double logs = 0, worst = 0;
        uint64_t worst_seed = 0;
        int64_t timed = 0;
        for (uint64_t seed = first; seed < first + shapes; seed++) {
            Problem p = make_problem(seed);
            double ratio = compare(&p, &target, seed, &timed);
            logs += log(ratio);
            if (ratio > worst)
                worst = ratio, worst_seed = seed;
        }
        printf("| %s | %" PRId64 " | %.3f | %.3f | %" PRIu64 " |\n", machines[m].name, timed,
               exp(logs / (double)shapes), worst, worst_seed);
        fflush(stdout);
    }
    return 0;
}
