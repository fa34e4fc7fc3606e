/* Control and the uniform registers. Regions nest, so each keeps its state at its own depth. */
#include <inttypes.h>

#include "runtime/simt/interpreter.h"

static int64_t *result_of(Interpreter *in, const Routine *routine)
{
    return &in->block.registers[routine->values[0].number];
}

static int64_t quotient(int64_t a, int64_t b)
{
    return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

#define A routine_value(in, routine, 1)
#define B routine_value(in, routine, 2)
// clang-format off
#define UNIFORM_OPS(X)                                                            \
    X(U_SET, A)                                                                   \
    X(U_ADD, (uint64_t)A + (uint64_t)B)                                           \
    X(U_SUB, (uint64_t)A - (uint64_t)B)                                           \
    X(U_MIN, min_i64(A, B))                                                       \
    X(U_MAX, max_i64(A, B))                                                       \
    X(U_MUL_ADD, (uint64_t)A * (uint64_t)B + (uint64_t)routine_value(in, routine, 3)) \
    X(U_DIV, quotient(A, B))                                                      \
    X(U_REM, B == 0 || B == -1 ? 0 : A % B)                                       \
    X(BLOCK_ID, in->block.id[A])
// clang-format on

#define AS_HANDLER(name, value)                                                   \
    static bool run_##name(Interpreter *in, const Routine *routine, Error *error) \
    {                                                                             \
        (void)error;                                                              \
        *result_of(in, routine) = (int64_t)(value);                               \
        return true;                                                              \
    }
UNIFORM_OPS(AS_HANDLER)

static bool run_for(Interpreter *in, const Routine *routine, Error *error)
{
    int64_t from = A, to = B, step = routine_value(in, routine, 3);
    if (step <= 0)
        return block_fault(&in->block, -1, error, "the step %" PRId64 " is not positive", step);
    in->turns[routine->depth].value = from;
    in->turns[routine->depth].to = to;
    in->turns[routine->depth].step = step;
    if (from < to)
        *result_of(in, routine) = from;
    else
        in->following = routine->op->partner + 1;
    return true;
}

static bool end_for(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    int64_t *value = &in->turns[routine->depth].value;
    if (__builtin_add_overflow(*value, in->turns[routine->depth].step, value) ||
        *value >= in->turns[routine->depth].to)
        return true;
    *result_of(in, routine) = *value;
    in->following = routine->op->partner + 1;
    return true;
}

static bool run_while(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    if (!routine_value(in, routine, 0))
        in->following = routine->op->closer + 1;
    return true;
}

static bool run_if_less(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    if (routine_value(in, routine, 0) >= routine_value(in, routine, 1))
        in->following = routine->op->partner + 1;
    return true;
}

/* With no lane active, there is nothing to do before the branch ends. */
static bool pass_idle_code(Interpreter *in, const Routine *routine, Error *error)
{
    (void)routine, (void)error;
    if (in->is_idle)
        in->following = in->block.code->ops[in->following].closer;
    return true;
}

static bool else_of_if_less(Interpreter *in, const Routine *routine, Error *error)
{
    in->following = routine->op->partner + 1;
    return pass_idle_code(in, routine, error);
}

static LaneMask *outer_lanes(const Interpreter *in, int depth)
{
    return in->saved + 2 * depth * in->block.warps;
}

static LaneMask *waiting_lanes(const Interpreter *in, int depth)
{
    return outer_lanes(in, depth) + in->block.warps;
}

static bool activate(Interpreter *in, const LaneMask *masks)
{
    LaneMask any = 0, missing = 0;
    for (int warp = 0; warp < in->block.warps; warp++) {
        any |= in->block.active[warp] = masks[warp];
        missing |= masks[warp] ^ in->existing[warp];
    }
    in->is_idle = !any;
    in->block.is_converged = !missing;
    return pass_idle_code(in, NULL, NULL);
}

static bool run_loop(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    for (int warp = 0; warp < in->block.warps; warp++)
        outer_lanes(in, routine->depth)[warp] = in->block.active[warp];
    return true;
}

static bool run_if(Interpreter *in, const Routine *routine, Error *error)
{
    run_loop(in, routine, error);
    const LaneMask *chosen = routine_masks(in, routine);
    for (int warp = 0; warp < in->block.warps; warp++)
        waiting_lanes(in, routine->depth)[warp] = in->block.active[warp] & ~chosen[warp];
    return activate(in, chosen);
}

static bool else_of_if(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    return activate(in, waiting_lanes(in, routine->depth));
}

static bool end_if(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    return activate(in, outer_lanes(in, routine->depth));
}

static bool end_loop(Interpreter *in, const Routine *routine, Error *error)
{
    if (in->is_idle)
        return end_if(in, routine, error);
    in->following = routine->op->partner + 1;
    return true;
}

/* The lanes that leave must not come back at the end of an `if` within the loop. */
static bool run_break(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    const LaneMask *leaving = routine_masks(in, routine);
    int loop_depth = in->block.code->routines[routine->op->partner].depth;
    for (int warp = 0; warp < in->block.warps; warp++) {
        for (int depth = loop_depth + 1; depth < routine->depth; depth++)
            outer_lanes(in, depth)[warp] &= ~leaving[warp];
        in->block.active[warp] &= ~leaving[warp];
    }
    return activate(in, in->block.active);
}

/* The warps are in step already. */
static bool run_barrier(Interpreter *in, const Routine *routine, Error *error)
{
    (void)routine;
    for (int warp = 0; !in->block.is_converged; warp++) {
        LaneMask missing = in->existing[warp] & ~in->block.active[warp];
        if (missing)
            return block_fault(&in->block, warp * in->block.width + __builtin_ctzll(missing), error,
                               "a divergent barrier: a thread of the block does not reach it");
    }
    return true;
}

static bool end_launch(Interpreter *in, const Routine *routine, Error *error)
{
    (void)routine, (void)error;
    in->block.has_ended = true;
    return true;
}

static Handler *handler_of_end(SimtOpcode opener)
{
    switch (opener) {
    case SIMT_LAUNCH: return end_launch;
    case SIMT_FOR: return end_for;
    case SIMT_IF: return end_if;
    case SIMT_LOOP: return end_loop;
    default: return pass_idle_code;
    }
}

/* simt_walk sees to halt, launch, padding and peek. */
void decode_control(Routine *routine, const SimtOp *ops)
{
#define AS_ENTRY(name, value) [SIMT_##name] = run_##name,
    static Handler *const handlers[] = {
        [SIMT_FOR] = run_for,     [SIMT_IF_LT] = run_if_less, [SIMT_IF] = run_if,
        [SIMT_LOOP] = run_loop,   [SIMT_BREAK] = run_break,   [SIMT_BARRIER] = run_barrier,
        [SIMT_WHILE] = run_while, UNIFORM_OPS(AS_ENTRY)};
    const SimtOp *op = routine->op;
    routine->run = handlers[op->opcode];
    if (op->opcode == SIMT_IF || op->opcode == SIMT_BREAK) {
        routine->guard = op->instruction->operands[0].lanes;
    } else if (op->opcode == SIMT_ELSE) {
        routine->run =
            ops[ops[op->partner].partner].opcode == SIMT_IF ? else_of_if : else_of_if_less;
    } else if (op->opcode == SIMT_END) {
        routine->run = handler_of_end(ops[op->partner].opcode);
        if (ops[op->partner].opcode == SIMT_FOR)
            routine->values[0] = ops[op->partner].instruction->operands[0].value;
    }
}
