/* The most that the backend's instructions for a kernel take, from the size of each operand in its
 * encoding. Code shares a core's memory with buffers, which are planned before there is any. */
#include "passes/wafer/form.h"

/* A term of an address is one integer instruction; a large number in it takes two more words. */
enum { WORD = 4, TERM_BYTES = 5 * WORD, CLAIM_BYTES = 4 * WORD, LOOP_BYTES = 32 * WORD };
/* For an axis that ends at a length, and for one along which a keeper takes in a part. */
enum { ENDING_BYTES = 6 * TERM_BYTES, PART_BYTES = 13 * TERM_BYTES };
enum { SMALL_NUMBERS = 1 << 26 };

/* For its address, and for the sizes of windows and the bounds of padding. */
static int64_t access_bytes(const KernelAccess *access, const Shape *nest, uint32_t shared,
                            uint32_t tiled)
{
    int64_t bytes = 2 * WORD + (access->turn.factor ? TERM_BYTES + 4 * WORD : 0);
    for (const KernelDim *dim = access->dims; dim < access->dims + access->rank; dim++) {
        int terms = count_bits(dim->axes & shared) + count_bits(dim->axes & tiled);
        bool is_window = count_bits(dim->axes) > 1;
        bool is_large =
            is_window || abs_i64(dim->stride) >
                             SMALL_NUMBERS / (terms ? nest->dims[__builtin_ctz(dim->axes)] : 1);
        bytes += terms * (TERM_BYTES * (1 + is_window + 2 * dim->is_padded) + 2 * WORD * is_large);
    }
    return bytes;
}

static int64_t instruction_bytes(int tensors, int lists, uint32_t axes)
{
    int rank = count_bits(axes);
    return WORD * (4 + tensors * (4 + rank) + lists * (1 + rank));
}

static int count_parts(const Kernel *kernel)
{
    int count = 0;
    for (int a = 0; a < kernel->nest.rank; a++)
        count += !kernel_keeps_all(kernel, a);
    return count;
}

int64_t form_code_bytes(const Form *form, const Tiling *tiling, const TilePlan *plan)
{
    const Kernel *kernel = &form->kernel;
    uint32_t shared = 0, tiled = 0, ending = 0;
    for (int a = 0; a < kernel->nest.rank; a++) {
        shared |= (uint32_t)(tiling->blocks[a] < kernel->nest.dims[a]) << a;
        tiled |= (uint32_t)tiling_splits(tiling, kernel, a) << a;
        ending |= (uint32_t)(kernel->ends[a].length != 0) << a;
    }
    int grid = count_bits(shared), sums = count_bits(shared & kernel->reduced);
    int64_t choice =
        sums || tiling->halo_step || (shared & (tiled | ending)) ? WORD * (3 + 2 * grid) : 0;
    int64_t bytes = WORD * (6 + 17 * grid) + LOOP_BYTES * count_bits(tiled) +
                    ENDING_BYTES * count_bits(ending & (shared | tiled));
    uint32_t unshared = ending & ~shared; /* each size along these is worked out from its length */
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        const KernelStep *step = &kernel->steps[op->step];
        uint32_t axes = step->axes | (kernel_step_reduces(step) ? kernel->reduced : 0);
        bool pads = step->kind == STEP_LOAD && kernel_access_is_padded(&step->access);
        bool is_strided =
            step->kind == STEP_LOAD || step->kind == STEP_IOTA || step->kind == STEP_PICK;
        bytes += CLAIM_BYTES + choice +
                 instruction_bytes(1 + op->input_count + is_strided + pads, 1 + 2 * pads, axes);
        int64_t addressing =
            is_strided ? access_bytes(&step->access, &kernel->nest, shared, tiled) : 0;
        bytes +=
            TERM_BYTES * count_bits(axes & unshared) *
            (1 + (kernel_step_reduces(step) ? sums : 0) + 2 * tiling_exchanges(tiling, op->step));
        if (step->kind == STEP_LOAD && ending) /* a release, or the sizes of a preload */
            bytes += 2 * WORD + 2 * TERM_BYTES * count_bits(axes & ending & shared);
        bytes += addressing + (step->kind == STEP_PICK ? 2 * TERM_BYTES : 0);
        for (int i = -1; i < op->input_count; i++) {
            int buffer = i < 0 ? op->buffer : op->inputs[i];
            if (buffer != PLAN_NO_BUFFER && tiling_holds_whole(tiling, plan->buffers[buffer].step))
                bytes += TERM_BYTES * count_bits(plan->buffers[buffer].axes & tiled);
        }
        if (tiling_exchanges(tiling, op->step))
            bytes += CLAIM_BYTES + 2 * choice + instruction_bytes(5, 4, axes) + 2 * addressing;
        if (kernel_step_reduces(step))
            bytes += sums * 2 *
                         (choice + instruction_bytes(1, 1, axes) + TERM_BYTES * count_bits(tiled)) +
                     (LOOP_BYTES + TERM_BYTES) * count_bits(tiled & kernel->reduced);
    }
    int64_t store = instruction_bytes(2, 1, kernel_access_axes(&kernel->store)) +
                    access_bytes(&kernel->store, &kernel->nest, shared, tiled) +
                    TERM_BYTES * count_bits(unshared) + 2 * WORD * form->may_be_released;
    if (kernel->keep.state) /* its offer has the same opening; both hold, and it finds its part */
        bytes = 2 * bytes + store + PART_BYTES * count_parts(kernel);
    return bytes + choice + (form->readers + form->is_output) * store;
}
