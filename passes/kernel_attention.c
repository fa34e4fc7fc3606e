/* The steps of attention within a kernel: a softmax and a product that go along the keys together.
 *
 * Each row carries the greatest score so far, and the sums of its weights and of its weighted
 * values relative to that. A tile of keys that raises the greatest scales both sums down. Only at
 * the end is one divided by the other. */
#include <float.h>

#include "passes/kernel_draft.h"

typedef struct {
    const KernelDraft *draft;
    Kernel *kernel;
} Writer;

static int append(Writer *w, KernelStep step)
{
    return draft_append_step(w->draft, w->kernel, step, NULL);
}

static int map(Writer *w, ScalarOp op, int a, int b, int c)
{
    return append(
        w, (KernelStep){STEP_MAP, op, DTYPE_F32, scalar_op_info[op].operand_count, {a, b, c}});
}

static int number(Writer *w, double value)
{
    return append(w, (KernelStep){STEP_IMMEDIATE, .dtype = DTYPE_F32,
                                  .immediate = scalar_from_double(DTYPE_F32, value)});
}

static int start_carrying(Writer *w, int first_value, uint32_t axes)
{
    return append(
        w,
        (KernelStep){STEP_MAP, SCALAR_COPY, DTYPE_F32, 1, {first_value}, axes, .is_carried = true});
}

static int fold(Writer *w, ScalarOp op, int input)
{
    return append(w, (KernelStep){STEP_REDUCE, op, DTYPE_F32, 1, {input}});
}

static int update(Writer *w, int step, int carried, int when_whole)
{
    w->kernel->steps[step].updates = 1 + carried;
    w->kernel->steps[step].when_whole = 1 + when_whole;
    return step;
}

/* Keys can be cut short only if they are one axis, and no query comes before an earlier tile's. */
static void set_horizon(const KernelDraft *draft, KernelAttention *attention)
{
    const IndexMap *map = &draft->requests[draft->attention - 1].map;
    const Affine *query = &map->coordinates[map->rank - 2];
    attention->has_horizon = draft->has_horizon && __builtin_popcount(draft->reduced) == 1;
    for (int a = 0; a < draft->nest.rank; a++)
        attention->has_horizon &= query->steps[a] >= 0 && !draft->ends[a].length;
    if (!attention->has_horizon)
        return;
    attention->horizon = draft->horizon + query->offset;
    memcpy(attention->query_steps, query->steps, sizeof query->steps);
}

int draft_append_attention(const KernelDraft *draft, Kernel *kernel, int scores, int values)
{
    Writer w = {draft, kernel};
    uint32_t rows = kernel->steps[scores].axes & ~draft->reduced;
    /* Not -infinity, so that a tile whose keys are all hidden adds zeros and no NaNs. */
    int old_peak = start_carrying(&w, number(&w, -FLT_MAX), rows), zero = number(&w, 0);
    int old_total = start_carrying(&w, zero, rows);
    int old_mix = start_carrying(&w, zero, (rows | kernel->steps[values].axes) & ~draft->reduced);

    int own_peak = fold(&w, SCALAR_MAX, scores);
    int higher = map(&w, SCALAR_MAX, old_peak, own_peak, 0);
    int decay = map(&w, SCALAR_EXP, map(&w, SCALAR_SUB, old_peak, higher, 0), 0, 0);
    int peak = update(&w, map(&w, SCALAR_COPY, higher, 0, 0), old_peak, own_peak);
    int weights = map(&w, SCALAR_EXP, map(&w, SCALAR_SUB, scores, peak, 0), 0, 0);
    int own_total = fold(&w, SCALAR_ADD, weights);
    int total =
        update(&w, map(&w, SCALAR_MULADD, old_total, decay, own_total), old_total, own_total);
    DType dtype = kernel->steps[values].dtype;
    if (dtype != DTYPE_F32)
        weights = append(&w, (KernelStep){STEP_MAP, SCALAR_CAST, dtype, 1, {weights}});
    int own_mix = append(&w, (KernelStep){STEP_CONTRACT, .dtype = DTYPE_F32, 2, {weights, values}});
    int mix = update(&w, map(&w, SCALAR_MULADD, old_mix, decay, own_mix), old_mix, own_mix);

    kernel->contraction = own_mix;
    kernel->attention.first = own_peak;
    kernel->attention.last = mix;
    set_horizon(draft, &kernel->attention);
    return map(&w, SCALAR_MUL, mix, map(&w, SCALAR_DIV, number(&w, 1), total, 0), 0);
}
