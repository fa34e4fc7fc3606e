#include "runtime/trap.h"

#include <inttypes.h>

#include "runtime/fault.h"

static bool is_fault(double x, unsigned allows)
{
    return isnan(x) || (watch_infinity_of(x) & ~allows);
}

static const char *describe(double x)
{
    return isnan(x) ? "NaN" : x < 0 ? "-infinity" : "infinity";
}

/* A quick look at the exponents, in a loop that the host's compiler can vectorise. */
static bool may_hold_fault(const char *row, DType dtype, int64_t stride, int64_t count)
{
    enum { EXPONENT = 0x7f800000 };
    if (!dtype_reads_as_f32(dtype) || stride != 1)
        return true;
    uint32_t any = 0, bits;
    for (int64_t i = 0; i < count; i++) {
        memcpy(&bits, row + i * (int64_t)sizeof bits, sizeof bits);
        any |= (bits & EXPONENT) == EXPONENT;
    }
    return any;
}

/* The first faulty element's place in row-major order, or -1. */
static int64_t find_fault(Shape shape, View view, unsigned allows, double *value)
{
    if (!dtype_is_float(view.dtype) || !shape_elements(&shape))
        return -1;
    views_coalesce(&shape, &view, 1);
    int last = shape.rank - 1;
    int64_t at[MAX_RANK] = {0}, passed = 0, count = shape.dims[last], stride = view.strides[last];
    do {
        const char *row = view_at(&view, strided_offset(view.strides, last, at));
        bool may = may_hold_fault(row, view.dtype, stride, count);
        for (int64_t i = 0; may && i < count; i++) {
            *value = scalar_load_double(view.dtype, row, i * stride);
            if (is_fault(*value, allows))
                return passed + i;
        }
        passed += count;
    } while (shape_next(&shape, last, at));
    return -1;
}

static bool blame_culprit(const Trap *trap, Error *error)
{
    const TrapWatch *watch = trap->culprit;
    Text message = {0};
    for (int i = 0; i < watch->node_count; i++) {
        text_add(&message, i == 0 ? "node " : i + 1 < watch->node_count ? ", " : " or ");
        text_quote(&message, watch->nodes[i]);
    }
    text_format(&message, " gives %s", describe(trap->value));
    if (watch->node_count > 1)
        text_add(&message, "; they are computed as one, which at -O0 they are not");
    return fault_raise_at(&message, trap->program, trap->instruction, error);
}

bool trap_pass(Trap *trap, int instruction, const TrapWatch **watch, Error *error)
{
    const Program *program = trap->program;
    bool is_too_late = trap->culprit && instruction >= trap->instruction;
    *watch = is_too_late ? NULL : program_watch_at(program, instruction);
    if (!trap->culprit)
        return true;
    const ProgramKernel *kernel = program_kernel_at(program, trap->instruction);
    return (kernel && kernel == program_kernel_at(program, instruction)) ||
           blame_culprit(trap, error);
}

static void catch_value(Trap *trap, int instruction, const TrapWatch *watch, double value)
{
    if (!trap->culprit || instruction < trap->instruction)
        *trap = (Trap){trap->program, watch, instruction, value};
}

void trap_look_at(Trap *trap, int instruction, const TrapWatch *watch, Scalar element)
{
    if (is_fault(scalar_to_double(element), watch->allows))
        catch_value(trap, instruction, watch, scalar_to_double(element));
}

void trap_look(Trap *trap, int instruction, const TrapWatch *watch, Shape shape, View result)
{
    double value;
    for (int d = 0; d < shape.rank; d++) /* a sum has one element for all its terms */
        shape.dims[d] = result.strides[d] ? shape.dims[d] : min_i64(shape.dims[d], 1);
    if (find_fault(shape, result, watch->allows, &value) >= 0)
        catch_value(trap, instruction, watch, value);
}

static bool check_tensor(const char *kind, const char *name, const Tensor *tensor, unsigned allows,
                         Error *error)
{
    double value;
    int64_t element = find_fault(tensor->shape, tensor_view(tensor), allows, &value);
    if (element < 0)
        return true;
    Text message = {0};
    text_format(&message, "%s ", kind);
    text_quote(&message, name);
    text_format(&message, " holds %s, first in element %" PRId64, describe(value), element);
    return fault_raise(&message, error);
}

bool trap_check_inputs(const ProgramEntry *entry, const Tensor *inputs, Error *error)
{
    for (int i = 0; i < entry->inputs.count; i++) {
        const ProgramTensor *input = &entry->inputs.items[i];
        if (!check_tensor("input", input->name, &inputs[i], input->allows, error))
            return false;
    }
    return true;
}

bool trap_finish(const Trap *trap, Error *error)
{
    if (!trap->culprit)
        return true;
    error_clear(error);
    return blame_culprit(trap, error);
}

bool trap_check_outputs(const Trap *trap, const ProgramEntry *entry, const Tensor *outputs,
                        Error *error)
{
    unsigned allows = trap->program->watches.count ? ALLOWS_BOTH_INFINITIES : 0;
    for (int i = 0; i < entry->outputs.count; i++) {
        if (!check_tensor("output", entry->outputs.items[i].name, &outputs[i], allows, error))
            return false;
    }
    return true;
}
