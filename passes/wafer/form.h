/* The ways to share a kernel among a wafer's cores, and what each needs and costs.
 *
 * The axes fall into four classes, a product's batch, M, N and K and their like in other kernels.
 * Each class has a ladder of ever finer cuts, so a cut of the kernel is four rungs. The cores are
 * ordered by batch, then M, then N and K either way round. With rows of the rectangle as long as
 * the last class, one operand is multicast along rows and partial sums run down columns, or the
 * reverse.
 */
#ifndef KILN_PASSES_WAFER_FORM_H
#define KILN_PASSES_WAFER_FORM_H

#include "passes/halo.h"
#include "passes/tiling.h"
#include "targets/wafer_cost.h"

typedef struct {
    int64_t cores;
    int loops;                /* the axes that it cuts */
    int64_t blocks[MAX_RANK]; /* those of its own class */
} Rung;

/* Kernels that are alike in all that placement looks at. */
typedef struct {
    Kernel kernel;
    uint64_t constant_steps, input_steps; /* a bit for each load that comes from the host */
    uint64_t own_steps; /* and for each of the result that it gave in a loop's last turn */
    int readers;        /* the later kernels that load its result */
    bool is_output;
    double changed_share; /* of a keeper's state, in a run at most; otherwise 1 */
    int copies; /* of its result, so that it need not wait for those before its next input */

    TilePlan plans[2]; /* for whole rows and for split ones */
    ContractionRole roles[MAX_RANK];
    bool
        has_channel_batch; /* its batch is innermost in its result, as in a depthwise convolution */
    bool has_halo;
    Halo halo;
    ARRAY(Rung) ladders[ROLE_COUNT];
    TargetFormat format; /* of the matrix unit for its product; the rate is 0 if there is none */
    double work_cycles;  /* the least for all its work on one core */
    int64_t constant_bytes, result_bytes;

    bool may_be_released; /* by its readers, so that its sends have a large number of rounds */
    bool keeps_roles;     /* the operands of its product do */
    Supply supply;        /* of the constants, once all of the model's are known */
} Form;

/* Fills in a form's second half. Its ladders are as fine as gives about so many cuts. */
bool form_prepare(Form *form, const Target *target, int64_t most_cores, int cuts, Arena *arena);

int64_t form_code_bytes(const Form *form, const Tiling *tiling, const TilePlan *plan);

typedef struct {
    uint16_t rungs[ROLE_COUNT];
    bool sums_along_rows; /* K is the last class, and not N */
    bool exchanges_halos;
} Cut;

/* Steps through the cuts that have so many cores at most, from (Cut){0} on. */
bool form_next_cut(const Form *form, int64_t most_cores, Cut *cut);

/* What a cut is given. */
typedef struct {
    const Target *target;
    bool is_streamed;
    /* For its buffers and its code; but if it takes turns on its cores, for the buffers that do not
     * outlast it. */
    int64_t room_bytes;
    bool takes_turns;
    int64_t gap_bytes;  /* a result of up to this size has room elsewhere */
    bool forbids_tiles; /* its whole block must fit at once */
} Allowance;

/* In each core. */
typedef struct {
    int64_t resident, result, working, code;
} CoreBytes;

/* Some words that enter or leave the rectangle. Times are for one link. */
typedef struct {
    double core_cycles, all_cycles, rounds;
    Supply supply;   /* zero unless it crosses the edge */
    bool is_local;   /* it stays within the rectangle */
    bool is_of_last; /* only the last core of each sum has a part in it */
    /* Cores that share a tile lie so many apart at most, with so many tiles among each such run. */
    int64_t period, period_tiles;
} Transfer;

typedef struct {
    Tiling tiling;            /* all but its place */
    int64_t cores, row_cores; /* the latter is the count of the last class that is cut */
    CoreBytes bytes;
    int copies;  /* of its result, for which it has left room */
    int readers; /* that take its result while it goes on to the next input */

    double core_cycles; /* of arithmetic and of control */
    int transfer_count;
    Transfer transfers[PLAN_MAX_OPS + 2];
    Transfer sums; /* between the cores that share a reduction */
    int64_t sum_cores;
} Sketch;

static inline int64_t allowance_used(const Allowance *allowance, CoreBytes bytes, int result_copies)
{
    return bytes.working +
           (bytes.result > allowance->gap_bytes ? result_copies * bytes.result : 0) +
           (allowance->takes_turns ? 0 : bytes.resident + bytes.code);
}

/* How many copies of the result there is room for, up to `most`. */
static inline int allowance_copies(const Allowance *allowance, CoreBytes bytes, int most)
{
    int64_t spare = allowance->room_bytes - allowance_used(allowance, bytes, 0);
    return spare < 0                             ? 0
           : bytes.result > allowance->gap_bytes ? (int)min_i64(spare / bytes.result, most)
                                                 : most;
}

/* Fills in a sketch's first half, with tiles as large as fit. False if none do. */
bool sketch_fit(Sketch *sketch, const Form *form, Cut cut, const Allowance *allowance);
/* Fills in the second, and chooses the unit for its product. */
void sketch_estimate(Sketch *sketch, const Form *form, const Target *target);
/* The estimated cycles in a rectangle of this width. They only rank choices, and are never
 * reported.
 */
double sketch_cycles(const Sketch *sketch, const Target *target, int64_t width);
/* About how many microseconds the host takes to time it, as a part of a program. */
double sketch_effort(const Sketch *sketch);

/* The widths worth trying for a rectangle of at most this height; returns how many. */
enum { SKETCH_MAX_WIDTHS = 2 };
int sketch_widths(const Sketch *sketch, int64_t height, int64_t *widths);

static inline int64_t form_cut_cores(const Form *form, Cut cut)
{
    int64_t cores = 1;
    for (int role = 0; role < ROLE_COUNT; role++)
        cores *= form->ladders[role].items[cut.rungs[role]].cores;
    return cores;
}

static inline const TilePlan *sketch_plan(const Sketch *sketch, const Form *form)
{
    return &form->plans[tiling_splits_rows(&sketch->tiling, &form->kernel)];
}

#endif
