#include "tests/unit/compiler/trial.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "compiler/backend.h"
#include "ir/compare.h"
#include "ir/interpreter.h"
#include "ir/text.h"
#include "passes/rewrite.h"
#include "runtime/machine.h"
#include "targets/wafer_isa.h"
#include "tests/unit/runtime/stepping.h"

enum { MAX_PORTS = 64 };

typedef struct {
    Arena arena;
    Error *error;
    Tensor inputs[MAX_PORTS], expected[MAX_PORTS];
    int output_count;
    double coarseness;
} Trial;

Target trial_target(const char *name, const char *const *settings)
{
    Error error = {0};
    Target target;
    int count = 0;
    while (settings && settings[count])
        count++;
    ASSERT_OK(target_load(&target, name, settings, count, &error), &error);
    return target;
}

IrBuilder trial_builder(Error *error)
{
    return (IrBuilder){ir_graph_create(error), error};
}

static void *seeded_data(Arena *arena, DType dtype, const Shape *shape, uint64_t *seed)
{
    void *data = arena_alloc(arena, (size_t)shape_elements(shape), (size_t)dtype_size(dtype));
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        double value = (double)(random_next(seed) % 17) - 8;
        value = dtype == DTYPE_BOOL ? value > 0 : dtype_is_float(dtype) ? value / 4 : value;
        scalar_store(scalar_from_double(dtype, value), data, i);
    }
    return data;
}

IrValue trial_constant(IrBuilder *b, DType dtype, Shape shape, uint64_t *seed)
{
    return ir_borrowed_constant(b, dtype, shape,
                                seeded_data(&b->graph->arena, dtype, &shape, seed));
}

static void require(const Trial *trial, bool ok, const char *stage)
{
    ck_assert_msg(ok, "after %s: %.1000s", stage, error_message(trial->error));
}

static void compare_outputs(Trial *trial, const Tensor *outputs, const char *stage)
{
    for (int i = 0; i < trial->output_count; i++) {
        const Tensor *got = &outputs[i], *expected = &trial->expected[i];
        require(trial, got->dtype == expected->dtype && shape_equal(&got->shape, &expected->shape),
                stage);
        Comparison comparison = compare_tensors(got, expected, trial->coarseness);
        int64_t at = comparison.first_mismatch;
        if (comparison.mismatches)
            error_set(trial->error, ERROR_EXECUTION, "output %d has %g at %" PRId64 ", expected %g",
                      i, scalar_to_double(scalar_load(got->dtype, got->data, at)), at,
                      scalar_to_double(scalar_load(got->dtype, expected->data, at)));
        require(trial, !comparison.mismatches, stage);
    }
}

static void check_stage(Trial *trial, const IrModule *module, const char *stage)
{
    Text text = {0}, again = {0};
    IrModule parsed = {0};
    Tensor outputs[MAX_PORTS];
    require(trial,
            ir_verify_module(module, trial->error) && ir_print(&text, module, NULL, trial->error) &&
                ir_parse(&parsed, "dump", text.data, text.length, trial->error) &&
                ir_print(&again, &parsed, NULL, trial->error) && strcmp(text.data, again.data) == 0,
            stage);
    require(trial,
            parsed.tiles ? tile_interpret(&parsed, trial->inputs, outputs, trial->error)
                         : ir_interpret(parsed.graph, trial->inputs, outputs, trial->error),
            stage);
    compare_outputs(trial, outputs, stage);
    for (int i = 0; i < trial->output_count; i++)
        free(outputs[i].data);
    ir_graph_destroy(parsed.graph);
    text_free(&text);
    text_free(&again);
}

static void start(Trial *trial, const IrModule *module, uint64_t seed)
{
    const IrGraph *graph = module->graph;
    ASSERT_OK(!error_failed(trial->error), trial->error);
    for (int v = 0, count = 0; v < graph->nodes.count; v++) {
        const IrType *type = &ir_graph_node(graph, v)->type;
        if (ir_graph_node(graph, v)->op == IR_INPUT)
            trial->inputs[count++] =
                (Tensor){type->dtype, type->shape,
                         seeded_data(&trial->arena, type->dtype, &type->shape, &seed)};
    }
    trial->output_count = graph->outputs.count;
    trial->coarseness = compare_coarseness(module);
    require(trial, ir_interpret(graph, trial->inputs, trial->expected, trial->error), "building");
}

static void finish(Trial *trial)
{
    for (int i = 0; i < trial->output_count; i++)
        free(trial->expected[i].data);
    arena_free(&trial->arena);
}

static bool rounds(const IrNode *node)
{
    static const IrOp exact[] = {IR_COPY, IR_CAST, IR_SELECT, IR_NEG, IR_MAX, IR_MIN};
    IrOp op = node->op == IR_REDUCE ? (IrOp)node->attributes[IR_REDUCE_OP].items[0] : node->op;
    for (int i = 0; i < COUNT_OF(exact); i++) {
        if (op == exact[i])
            return false;
    }
    return op == IR_MATMUL || (ir_op_info[op].traits & IR_ELEMENTWISE);
}

/* A sum's error follows the sizes of its terms, however small their total is. */
static IrValue size_of_terms(IrBuilder *b, const IrNode *node)
{
    IrValue inputs[SCALAR_MAX_OPERANDS];
    bool sums = node->op == IR_REDUCE || node->op == IR_MATMUL;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = sums ? ir_unary(b, IR_ABS, node->inputs[i]) : node->inputs[i];
    return rewrite_with_inputs(b, node, inputs);
}

/* Moves each element of a rounded value by 1 to 33 units in the last place. */
static IrValue disturb(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    DType dtype = node->type.dtype;
    if ((dtype != DTYPE_F32 && dtype != DTYPE_F64) || !rounds(node))
        return IR_NONE;
    uint64_t seed = (uint64_t)b->graph->nodes.count;
    IrValue noise =
        ir_binary_number(b, IR_ADD, trial_constant(b, dtype, node->type.shape, &seed), 0.0625);
    noise =
        ir_binary_number(b, IR_MUL, noise, 16 * (dtype == DTYPE_F32 ? FLT_EPSILON : DBL_EPSILON));
    noise = ir_binary(b, IR_MUL, noise, size_of_terms(b, node));
    return ir_binary(b, IR_ADD, rewrite_with_inputs(b, node, node->inputs), noise);
}

bool trial_magnifies_roundings(IrBuilder *b, uint64_t seed)
{
    static const Rule rule = {RULE_ANY_OP, disturb};
    Trial trial = {.error = b->error};
    Tensor outputs[MAX_PORTS];
    IrModule module = {b->graph};
    /* The steps within a norm round too. A fault in decomposing is on both sides, and cancels. For
     * this machine every product becomes a plain one. */
    Target lanes = trial_target("simt", (const char *[]){"matrix.count=0", NULL});
    PassContext context = {&lanes};
    require(&trial, pass_run(pass_find("decompose", b->error), &module, &context, b->error),
            "decompose");
    start(&trial, &module, seed);
    require(&trial,
            rewrite_graph(b->graph, &(RuleSet){&rule, 1, .max_rounds = 1}, b->error) &&
                ir_interpret(b->graph, trial.inputs, outputs, b->error),
            "disturbing");
    bool magnifies = false;
    for (int i = 0; i < trial.output_count; i++) {
        magnifies |=
            dtype_is_float(outputs[i].dtype) &&
            compare_tensors(&outputs[i], &trial.expected[i], trial.coarseness).mismatches > 0;
        free(outputs[i].data);
    }
    ir_graph_destroy(b->graph);
    finish(&trial);
    return magnifies;
}

static void compare_with_threads(Trial *trial, const Program *program, const Tensor *checked)
{
    Machine *machine = machine_create(program, &(MachineOptions){.threads = 2}, trial->error);
    Tensor outputs[MAX_PORTS];
    bool same = machine &&
                machine_run(machine, program->entries.items, trial->inputs, outputs, trial->error);
    for (int i = 0; i < trial->output_count && same; i++)
        same = memcmp(outputs[i].data, checked[i].data, (size_t)tensor_bytes(&checked[i])) == 0;
    require(trial, same, "running on two threads");
    machine_destroy(machine);
}

static TimingCounts run_program(Trial *trial, Program *program)
{
    require(trial, program && program_hold_constants(program, NULL, trial->error), "the backend");
    Machine *machine =
        machine_create(program, &(MachineOptions){.threads = 1, .check = true}, trial->error);
    Tensor outputs[MAX_PORTS];
    Timing timing;
    require(trial,
            machine &&
                machine_run(machine, program->entries.items, trial->inputs, outputs, trial->error),
            "running");
    compare_outputs(trial, outputs, "running");
    compare_with_threads(trial, program, outputs);
    require(trial,
            timing_simulate(program, program->entries.items, (RunLimits){0}, &trial->arena, &timing,
                            trial->error) &&
                (!machine_flags(machine)->length ||
                 timing_run(program, program->entries.items,
                            (TimingRequest){.flags = machine_flags(machine)}, &trial->arena,
                            &timing, trial->error)),
            "timing");
    if (program->target.family == FAMILY_SYSTOLIC)
        assert_skipping_changes_nothing(program, 0, "a compiled graph");
    machine_destroy(machine);
    program_destroy(program);
    return timing.total;
}

static void check_code_room(const Trial *trial, const Program *program, const TileProgram *tiles)
{
    const TileKernel *tiled = tiles->kernels.items;
    for (int k = 0; k < program->kernels.count; k++) {
        const ProgramKernel *kernel = &program->kernels.items[k];
        if (!program->code.items[kernel->start].opcode->nesting)
            continue;
        while (tiled->mark.kind)
            tiled++;
        require(trial,
                wafer_code_bytes(&program->code, kernel->start, kernel->end) <=
                    tiled++->place.code_bytes,
                "leaving room for code");
    }
}

TimingCounts trial_run(IrBuilder *b, const Target *target, int level, uint64_t seed)
{
    Trial trial = {.error = b->error};
    IrModule module = {b->graph};
    PassContext context;
    start(&trial, &module, seed);
    ASSERT_OK(compile_pass_context(&(CompileOptions){target, .level = level}, &context, b->error),
              b->error);
    for (int i = 0; pass_at(i); i++) {
        if (pass_at(i)->level > level)
            continue;
        require(&trial, pass_run(pass_at(i), &module, &context, b->error), pass_at(i)->name);
        check_stage(&trial, &module, pass_at(i)->name);
    }
    Program *program = backend_link(module, target, b->error);
    if (program && target->family == FAMILY_WAFER)
        check_code_room(&trial, program, module.tiles);
    TimingCounts counts = run_program(&trial, program);
    finish(&trial);
    return counts;
}
