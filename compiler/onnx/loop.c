/* The body is first imported once, into a region. If that does not fit, because a carried value
 * changes its form, a node needs at compile time what changes from turn to turn, or a stack has no
 * fixed length, the import is rolled back and the turns are imported one after another. If that is
 * not possible either, the error gives both reasons. */
#include "compiler/onnx/loop.h"

#include "compiler/onnx/compose.h"

typedef struct {
    IrBuilder *b;
    OnnxImporter *importer;
    const OnnxLoop *loop;
    int carried_count, count; /* of the results */
    IrValue *operands;
    IrValue *results;   /* of the latest turn, and then its condition */
    IrValue block;      /* what a needed result of the latest turn is blocked by, or IR_NONE */
    const char *misfit; /* why it cannot stay a loop */
    bool needs_length;  /* that is only for the sake of a stack */
} Attempt;

bool onnx_is_decided(IrBuilder *b, IrValue condition, bool *value)
{
    const uint8_t *data = ir_is_constant(b, condition) ? ir_constant_data(b, condition) : NULL;
    *value = condition == IR_NONE || (data && *data);
    return condition == IR_NONE || data;
}

bool onnx_check_carried(IrBuilder *b, const OnnxNode *node, int first, int count)
{
    for (int i = first; i < node->input_count; i++)
        onnx_required_input(b, node, i);
    if (count > node->output_count)
        ir_fail(b, "it carries %d values, but has %d outputs", count, node->output_count);
    return !onnx_failed(b);
}

static IrValue both(IrBuilder *b, IrValue first, IrValue second)
{
    bool value;
    if (onnx_is_decided(b, first, &value) && value)
        return second;
    return ir_select(b, first, second, ir_number(b, DTYPE_BOOL, 0));
}

static const char *output_name(const Attempt *attempt, int index)
{
    const OnnxNode *node = attempt->loop->node;
    return *node->proto->output[index] ? onnx_quote(node->model, node->proto->output[index])
                                       : onnx_format(node->model, "%d", index);
}

/* Drops the stacks that are not needed. */
static bool import_turn(Attempt *attempt, IrValue turn)
{
    const OnnxLoop *loop = attempt->loop;
    IrValue *results = attempt->results;
    results[attempt->count] = loop->import_turn(attempt->b, loop, turn, attempt->operands, results);
    for (int i = attempt->carried_count; i < attempt->count && !onnx_failed(attempt->b); i++) {
        if (!onnx_needs_output(loop->node, i))
            results[i] = ONNX_NOTHING;
        else if (onnx_kind(results[i]) != ONNX_TENSOR && onnx_kind(results[i]) != ONNX_BLOCKED)
            ir_fail(attempt->b, "its scan output %s must be a tensor", output_name(attempt, i));
    }
    attempt->block =
        onnx_failed(attempt->b)
            ? IR_NONE
            : onnx_blocked_by(attempt->importer, (OnnxList){results, attempt->count + 1});
    return !onnx_failed(attempt->b) && attempt->block == IR_NONE;
}

static int first_needed_stack(const Attempt *attempt)
{
    for (int i = attempt->carried_count; i < attempt->count; i++) {
        if (onnx_needs_output(attempt->loop->node, i))
            return i;
    }
    return -1;
}

/* A loop on the device. */

static IrValue open_region(Attempt *attempt, IrValue *turn)
{
    IrBuilder *b = attempt->b;
    const OnnxLoop *loop = attempt->loop;
    IrValue condition = loop->condition;
    if (loop->trips != IR_NONE)
        condition =
            both(b, condition, ir_binary(b, IR_LT, ir_number(b, DTYPE_I64, 0), loop->trips));
    OnnxList initial = onnx_flatten(attempt->importer, loop->initial);
    IrValue *carried = onnx_alloc(b, loop->node, initial.count, sizeof *carried);
    IrValue region = ir_open_loop(b, loop->limit, condition, initial.items, initial.count);
    for (int i = 0; carried && i < initial.count; i++)
        carried[i] = ir_carried(b, region, i);
    onnx_unflatten(attempt->importer, loop->initial, carried, attempt->operands);
    *turn = ir_turn(b, region);
    for (int i = 0; i < loop->scanned.count; i++)
        attempt->operands[attempt->carried_count + i] =
            ir_at_turn(b, region, loop->scanned.items[i]);
    return region;
}

/* Whether nothing but its limit ends the loop, once it has started. */
static bool runs_to_its_limit(Attempt *attempt)
{
    bool goes_on;
    return attempt->loop->trips == IR_NONE &&
           onnx_is_decided(attempt->b, attempt->results[attempt->count], &goes_on) && goes_on;
}

static bool has_fixed_turns(Attempt *attempt)
{
    bool starts;
    return runs_to_its_limit(attempt) &&
           onnx_is_decided(attempt->b, attempt->loop->condition, &starts);
}

/* Sets `misfit` if the turn that was imported cannot stand for all. */
static void check_fit(Attempt *attempt)
{
    OnnxImporter *importer = attempt->importer;
    for (int i = 0; i < attempt->carried_count && !attempt->misfit; i++) {
        IrValue before = attempt->loop->initial.items[i], after = attempt->results[i];
        if (!onnx_same_form(importer, before, after))
            attempt->misfit =
                onnx_format(&importer->model, "its carried value %s changes from %s to %s",
                            output_name(attempt, i), onnx_form_text(importer, before),
                            onnx_form_text(importer, after));
    }
    int stack = first_needed_stack(attempt);
    if (!attempt->misfit && stack >= 0 && !has_fixed_turns(attempt)) {
        attempt->needs_length = true;
        attempt->misfit = onnx_format(&importer->model, "its scan output %s needs a fixed length",
                                      output_name(attempt, stack));
    }
    if (runs_to_its_limit(attempt) && attempt->loop->limit == IR_NO_LIMIT)
        ir_fail(attempt->b, "it never ends: its condition is always true, and it has no trip count "
                            "within reach");
}

static void close_region(Attempt *attempt, IrValue region, IrValue turn, IrValue *results)
{
    IrBuilder *b = attempt->b;
    IrValue condition = attempt->results[attempt->count];
    if (attempt->loop->trips != IR_NONE) {
        IrValue next = ir_binary_number(b, IR_ADD, turn, 1);
        condition = both(b, condition, ir_binary(b, IR_LT, next, attempt->loop->trips));
    }
    OnnxList forms = {attempt->results, attempt->count};
    OnnxList values = onnx_flatten(attempt->importer, forms);
    IrValue end = ir_close_loop(b, region, condition, values.items, values.count);
    IrValue *parts = onnx_alloc(b, attempt->loop->node, values.count, sizeof *parts);
    for (int i = 0; parts && i < values.count; i++)
        parts[i] = ir_result(b, end, i);
    onnx_unflatten(attempt->importer, forms, parts, results);
}

static bool try_region(Attempt *attempt, IrValue *results)
{
    IrValue turn, region = open_region(attempt, &turn);
    attempt->importer->open_regions++;
    if (!onnx_failed(attempt->b) && import_turn(attempt, turn))
        check_fit(attempt);
    attempt->importer->open_regions--;
    if (onnx_failed(attempt->b) || attempt->block != IR_NONE || attempt->misfit)
        return false;
    close_region(attempt, region, turn, results);
    return true;
}

/* Unrolling. */

/* Only the forms of the stacks are needed, so the turn is imported on zeros and dropped. */
static void stack_no_turns(Attempt *attempt, IrValue *results)
{
    IrBuilder *b = attempt->b;
    const OnnxLoop *loop = attempt->loop;
    OnnxMark mark = onnx_mark(attempt->importer);
    for (int i = 0; i < loop->scanned.count; i++) {
        Shape shape = ir_shape(b, loop->scanned.items[i]);
        shape.dims[0] = 1;
        IrValue zero = ir_number(b, ir_dtype(b, loop->scanned.items[i]), 0);
        attempt->operands[attempt->carried_count + i] =
            onnx_drop_axes(b, ir_broadcast(b, zero, shape), 1);
    }
    IrType *types = onnx_alloc(b, loop->node, attempt->count, sizeof *types);
    if (!types || !import_turn(attempt, ir_number(b, DTYPE_I64, 0)))
        return;
    for (int i = attempt->carried_count; i < attempt->count; i++) {
        if (attempt->results[i] != ONNX_NOTHING)
            types[i] = ir_node(b, onnx_replace_axes(b, attempt->results[i], 0, 0, SHAPE(1)))->type;
    }
    onnx_roll_back(attempt->importer, &mark);
    for (int i = attempt->carried_count; i < attempt->count; i++) {
        types[i].shape.dims[0] = 0;
        if (types[i].dtype)
            results[i] = ir_borrowed_constant(b, types[i].dtype, types[i].shape, NULL);
    }
}

/* The results gather the rows of each stack in a sequence. */
static bool unroll_turn(Attempt *attempt, int64_t turn, IrValue *results)
{
    IrBuilder *b = attempt->b;
    const OnnxLoop *loop = attempt->loop;
    for (int i = 0; i < loop->scanned.count; i++)
        attempt->operands[attempt->carried_count + i] =
            onnx_drop_axes(b, ir_slice_axis(b, loop->scanned.items[i], 0, turn, 1, 1), 1);
    if (!import_turn(attempt, ir_number(b, DTYPE_I64, (double)turn)))
        return false;
    for (int i = 0; i < attempt->count; i++) {
        if (i < attempt->carried_count)
            results[i] = attempt->operands[i] = attempt->results[i];
        else if (attempt->results[i] != ONNX_NOTHING)
            results[i] =
                turn ? onnx_append(attempt->importer, results[i], attempt->results[i])
                     : onnx_make_sequence(attempt->importer, (OnnxList){&attempt->results[i], 1});
    }
    return !onnx_failed(b);
}

static void stack_rows(Attempt *attempt, IrValue *results)
{
    for (int i = attempt->carried_count; i < attempt->count && !onnx_failed(attempt->b); i++) {
        if (results[i] == ONNX_NOTHING)
            continue;
        results[i] = onnx_stack(attempt->importer, onnx_parts(attempt->importer, &results[i]), 0);
        if (onnx_failed(attempt->b))
            error_prefix(attempt->b->error, "its scan output %s", output_name(attempt, i));
    }
}

/* Fails now if the turns to come would run out of the budget anyway. */
static bool can_afford(const Attempt *attempt, int64_t nodes)
{
    return nodes <= attempt->importer->budget || onnx_spend(attempt->importer, nodes);
}

typedef enum {
    UNROLLED,
    HAS_OPEN_TRIPS,
    HAS_OPEN_START,
    HAS_OPEN_CONDITION,
    IS_TOO_LONG
} Unrolling;

/* UNROLLED also covers a failure or a block in one of the turns. */
static Unrolling try_unrolling(Attempt *attempt, IrValue *results)
{
    const OnnxLoop *loop = attempt->loop;
    attempt->block = IR_NONE;
    for (int i = 0; i < attempt->count; i++)
        results[i] = i < attempt->carried_count ? attempt->operands[i] = loop->initial.items[i]
                                                : ONNX_NOTHING;
    IrValue condition = loop->condition;
    int64_t turn = 0, cheapest = INT64_MAX;
    for (bool goes_on; turn != loop->limit; turn++) {
        bool is_decided = onnx_is_decided(attempt->b, condition, &goes_on);
        if (is_decided && !goes_on)
            break;
        if (loop->trips != IR_NONE)
            return HAS_OPEN_TRIPS;
        if (!is_decided)
            return turn ? HAS_OPEN_CONDITION : HAS_OPEN_START;
        if (turn == ONNX_MAX_UNROLLED_TURNS ||
            (turn && condition == IR_NONE &&
             (loop->limit == IR_NO_LIMIT || loop->limit > ONNX_MAX_UNROLLED_TURNS)))
            return IS_TOO_LONG;
        int64_t budget = attempt->importer->budget;
        if (!unroll_turn(attempt, turn, results))
            return UNROLLED;
        condition = attempt->results[attempt->count];
        cheapest = min_i64(cheapest, budget - attempt->importer->budget);
        if (turn && condition == IR_NONE &&
            !can_afford(attempt, (loop->limit - turn - 1) * cheapest))
            return UNROLLED;
    }
    if (turn)
        stack_rows(attempt, results);
    else if (first_needed_stack(attempt) >= 0)
        stack_no_turns(attempt, results);
    return UNROLLED;
}

/* Refusals. */

static void fail_to_unroll(const Attempt *attempt, Unrolling outcome, const char *misfit)
{
    IrBuilder *b = attempt->b;
    const char *fix =
        attempt->needs_length
            ? "; carry a tensor of the greatest size instead, or leave that output unused"
            : "";
    if (outcome == HAS_OPEN_TRIPS || outcome == HAS_OPEN_START)
        onnx_fail_not_constant(b, attempt->loop->node, outcome == HAS_OPEN_START);
    else if (outcome == HAS_OPEN_CONDITION)
        onnx_unsupported(b, "the number of turns depends on the data%s", fix);
    else
        onnx_unsupported(b, "it has more than %d turns%s", ONNX_MAX_UNROLLED_TURNS,
                         attempt->needs_length
                             ? "; end it by its trip count alone, with a condition that stays true"
                             : "");
    error_prefix(b->error, "%s, and the loop cannot be unrolled", misfit);
}

static bool needs_the_turn(const Attempt *attempt, IrValue block)
{
    const OnnxObstacle *first = onnx_block_of(attempt->importer, block)->first;
    return first && first->needs_turn;
}

static const char *blame_the_turn(const Attempt *attempt, IrValue block)
{
    const char *op = onnx_block_of(attempt->importer, block)->first->refusal.op;
    return onnx_format(
        &attempt->importer->model, "a node needs at compile time what changes with the turn%s",
        op && strcmp(op, "Slice") == 0 ? " (unlike Slice, Gather takes positions as the model runs)"
                                       : "");
}

/* `block` is what blocked the region, if anything did. */
static IrValue refuse(const Attempt *attempt, Unrolling outcome, IrValue block)
{
    if (block != IR_NONE && !needs_the_turn(attempt, block))
        return block;
    fail_to_unroll(attempt, outcome,
                   block == IR_NONE ? attempt->misfit : blame_the_turn(attempt, block));
    return onnx_block_node(attempt->loop->node, (OnnxList){&block, 1});
}

static bool is_skipped(IrBuilder *b, const OnnxLoop *loop)
{
    bool starts;
    return loop->limit == 0 || (onnx_is_decided(b, loop->condition, &starts) && !starts);
}

bool onnx_import_loop(IrBuilder *b, const OnnxLoop *loop, IrValue *results)
{
    const OnnxNode *node = loop->node;
    Attempt attempt = {b, node->scope->importer, loop, loop->initial.count, node->output_count};
    attempt.operands =
        onnx_alloc(b, node, loop->initial.count + loop->scanned.count, sizeof(IrValue));
    attempt.results = onnx_alloc(b, node, attempt.count + 1, sizeof(IrValue));
    if (onnx_failed(b))
        return false;
    OnnxMark mark = onnx_mark(attempt.importer);
    bool is_unrolled = (loop->prefers_unrolling || is_skipped(b, loop)) &&
                       try_unrolling(&attempt, results) == UNROLLED;
    if (!is_unrolled) {
        onnx_roll_back(attempt.importer, &mark);
        if (try_region(&attempt, results) || onnx_failed(b))
            return !onnx_failed(b);
        IrValue block = attempt.block;
        onnx_roll_back(attempt.importer, &mark);
        Unrolling outcome = try_unrolling(&attempt, results);
        if (outcome != UNROLLED && !onnx_failed(b)) {
            onnx_roll_back(attempt.importer, &mark);
            attempt.block = refuse(&attempt, outcome, block);
        }
    }
    if (attempt.block != IR_NONE)
        onnx_roll_back(attempt.importer, &mark);
    for (int i = 0; i < attempt.count && attempt.block != IR_NONE; i++)
        results[i] = attempt.block;
    return !onnx_failed(b);
}
