#include "tests/unit/runtime/running.h"

#include <math.h>

#include "targets/assembly.h"

enum { MAX_STEPS = 100000, MAX_TENSORS = 4 };

Program *program_for(const char *target, const char *format, ...)
{
    Text text = {0};
    text_format(&text, ".target \"%s\"\n", target);
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&text, format, arguments);
    va_end(arguments);
    text_add(&text, "\nhalt\n");
    Error error = {0};
    Program *program = assembly_parse("test.kasm", text_string(&text), NULL, &error);
    ASSERT_OK(program, &error);
    text_free(&text);
    return program;
}

static Machine *machine_for(const Program *program, Engine engine)
{
    Error error = {0};
    MachineOptions options = {.threads = 1, .check = engine == CHECKED, .limits = {MAX_STEPS}};
    Machine *machine = machine_create(program, &options, &error);
    ASSERT_OK(machine, &error);
    return machine;
}

static bool run_on_zeros(Machine *machine, const ProgramEntry *entry, Tensor *outputs, Error *error)
{
    Arena arena = {0};
    Tensor inputs[MAX_TENSORS];
    for (int i = 0; i < entry->inputs.count; i++) {
        inputs[i] = (Tensor){entry->inputs.items[i].dtype, entry->inputs.items[i].shape};
        inputs[i].data = ARENA_NEW(&arena, char, tensor_bytes(&inputs[i]));
    }
    bool succeeded = machine_run(machine, entry, inputs, outputs, error);
    arena_free(&arena);
    return succeeded;
}

bool try_run(const Program *program, Engine engine, Error *error)
{
    bool succeeded;
    if (engine == TIMED) {
        Arena arena = {0};
        Timing timing;
        succeeded = timing_simulate(program, program->entries.items, (RunLimits){MAX_STEPS}, &arena,
                                    &timing, error);
        arena_free(&arena);
    } else {
        Machine *machine = machine_for(program, engine);
        Tensor outputs[MAX_TENSORS];
        succeeded = run_on_zeros(machine, program->entries.items, outputs, error);
        machine_destroy(machine);
    }
    return succeeded;
}

void expect_pass(Program *program, Engine engine)
{
    Error error = {0};
    ASSERT_OK(try_run(program, engine, &error), &error);
    program_destroy(program);
}

void expect_fault(Program *program, Engine engine, const char *part)
{
    Error error = {0};
    bool passed = try_run(program, engine, &error);
    ck_assert_msg(passed || error.code == ERROR_EXECUTION, "%s", error_message(&error));
    ASSERT_FAILS(passed, &error, part);
    program_destroy(program);
}

void expect_values(Program *program, const double *values, int count)
{
    for (Engine engine = PLAIN; engine <= CHECKED; engine++) {
        Error error = {0};
        Machine *machine = machine_for(program, engine);
        Tensor outputs[MAX_TENSORS];
        ASSERT_OK(run_on_zeros(machine, program->entries.items, outputs, &error), &error);
        ck_assert_int_eq(shape_elements(&outputs[0].shape), count);
        for (int i = 0; i < count; i++) {
            double value = scalar_to_double(scalar_load(outputs[0].dtype, outputs[0].data, i));
            double slack = values[i] == round(values[i]) ? 0 : 3e-7 * fabs(values[i]);
            ck_assert_msg(fabs(value - values[i]) <= slack, "element %d is %.9g, expected %.9g", i,
                          value, values[i]);
        }
        machine_destroy(machine);
    }
    expect_pass(program, TIMED);
}
