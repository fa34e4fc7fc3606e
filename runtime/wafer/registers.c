/* Sums and multiples work term by term. Anything else has operands that differ along one dimension
 * at most, and is worked out for each of its coordinates. */
#include "runtime/wafer/registers.h"

#include "runtime/integers.h"

enum { INPUT_COUNT = 3 };

static bool make_room(CoreRegisters *registers, CoreValue *value)
{
    if (!value->terms)
        value->terms = ARENA_NEW(&registers->arena, uint64_t, registers->starts[GRID_RANK]);
    return value->terms;
}

/* Adds the coordinate in a dimension, times a factor. */
static bool add_coordinate(CoreRegisters *registers, CoreValue *value, int dim, uint64_t factor)
{
    if (registers->grid->counts[dim] == 1)
        return true;
    if (!make_room(registers, value))
        return false;
    value->dims |= 1u << dim;
    for (int i = 0; i < registers->grid->counts[dim]; i++)
        value->terms[registers->starts[dim] + i] = (uint64_t)i * factor;
    return true;
}

bool registers_start(CoreRegisters *registers, const CoreGrid *grid)
{
    registers->grid = grid;
    for (int d = 0; d < GRID_RANK; d++)
        registers->starts[d + 1] = registers->starts[d] + (d < grid->rank ? grid->counts[d] : 0);
    uint64_t factor = 1;
    for (int d = grid->rank - 1; d >= 0; factor *= (uint64_t)grid->counts[d--]) {
        if (!add_coordinate(registers, &registers->values[ISA_REGISTER_CORE], d, factor))
            return false;
    }
    return true;
}

void registers_free(CoreRegisters *registers)
{
    arena_free(&registers->arena);
}

static uint64_t term_at(const CoreRegisters *registers, CoreValue value, int dim, int coordinate)
{
    return dims_have(value.dims, dim) ? value_terms(registers, value, dim)[coordinate] : 0;
}

int64_t value_at(const CoreRegisters *registers, CoreValue value, const int *coordinates)
{
    uint64_t sum = value.base;
    for (uint32_t dims = value.dims; dims; dims &= dims - 1)
        sum += term_at(registers, value, __builtin_ctz(dims), coordinates[__builtin_ctz(dims)]);
    return (int64_t)sum;
}

uint32_t value_dims_within(const CoreRegisters *registers, CoreValue value, const CoreBox *box)
{
    uint32_t found = 0;
    for (uint32_t dims = value.dims; dims; dims &= dims - 1) {
        int d = __builtin_ctz(dims), i = box->low[d] + 1;
        const uint64_t *terms = value_terms(registers, value, d);
        while (i < box->high[d] && terms[i] == terms[i - 1])
            i++;
        found |= (uint32_t)(i < box->high[d]) << d;
    }
    return found;
}

static void read_inputs(const CoreRegisters *registers, const IsaInstruction *instruction,
                        CoreValue *inputs)
{
    for (int i = 0; i < INPUT_COUNT; i++)
        inputs[i] = i + 1 < instruction->operand_count
                        ? registers_read(registers, instruction->operands[i + 1].value)
                        : (CoreValue){0};
}

bool registers_can_calculate(const CoreRegisters *registers, const IsaInstruction *instruction)
{
    CoreValue inputs[INPUT_COUNT];
    read_inputs(registers, instruction, inputs);
    int opcode = instruction->opcode->number;
    bool is_linear = opcode == WAFER_MUL_ADD
                         ? !inputs[0].dims || !inputs[1].dims
                         : opcode != WAFER_MIN && opcode != WAFER_MAX && opcode != WAFER_DIVIDE_UP;
    return is_linear || __builtin_popcount(inputs[0].dims | inputs[1].dims) <= 1;
}

static uint64_t apply(int opcode, uint64_t a, uint64_t b, uint64_t c)
{
    if (opcode != WAFER_DIVIDE_UP)
        return integers_apply(opcode, a, b, c);
    return (int64_t)a > 0 && (int64_t)b > 0 ? (a - 1) / b + 1 : 0;
}

/* A term is what moving along its dimension alone adds to the result of the bases. */
bool registers_calculate(CoreRegisters *registers, const IsaInstruction *instruction)
{
    CoreValue *result = &registers->values[instruction->operands[0].value.number], in[INPUT_COUNT];
    int opcode = instruction->opcode->number;
    read_inputs(registers, instruction, in);
    if (opcode == WAFER_COORDINATE) {
        *result = (CoreValue){.terms = result->terms};
        return add_coordinate(registers, result, (int)in[0].base, 1);
    }
    result->base = apply(opcode, in[0].base, in[1].base, in[2].base);
    result->dims = in[0].dims | in[1].dims | in[2].dims;
    if (!result->dims)
        return true;
    if (!make_room(registers, result))
        return false;
    for (uint32_t dims = result->dims; dims; dims &= dims - 1) {
        int d = __builtin_ctz(dims), count = registers->grid->counts[d];
        uint64_t *terms = result->terms + registers->starts[d], differences = 0;
        for (int i = 0; i < count; i++) {
            terms[i] = apply(opcode, in[0].base + term_at(registers, in[0], d, i),
                             in[1].base + term_at(registers, in[1], d, i),
                             in[2].base + term_at(registers, in[2], d, i)) -
                       apply(opcode, in[0].base, in[1].base, in[2].base);
            differences |= terms[i] ^ terms[0];
        }
        result->base += differences ? 0 : terms[0];
        result->dims ^= (uint32_t)!differences << d;
    }
    return true;
}
