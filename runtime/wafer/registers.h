/* The registers of all a rectangle's cores at once. A value is a number plus, for some dimensions
 * of the grid, a term for each coordinate, so working on it takes time for the rectangle's sides
 * and not for its area. */
#ifndef KILN_RUNTIME_WAFER_REGISTERS_H
#define KILN_RUNTIME_WAFER_REGISTERS_H

#include "runtime/wafer/cores.h"

typedef struct {
    uint64_t base;
    uint32_t dims;   /* along which it differs between cores */
    uint64_t *terms; /* those of dimension d begin at the file's `starts[d]` */
} CoreValue;

typedef struct {
    const CoreGrid *grid;
    int starts[GRID_RANK + 1];
    Arena arena;
    CoreValue values[ISA_REGISTER_COUNT];
} CoreRegisters;

/* `registers` starts zeroed. Those that return false here have run out of memory. */
bool registers_start(CoreRegisters *registers, const CoreGrid *grid);
void registers_free(CoreRegisters *registers);

static inline CoreValue registers_read(const CoreRegisters *registers, IsaValue value)
{
    return value.is_register ? registers->values[value.number]
                             : (CoreValue){(uint64_t)value.number};
}

static inline const uint64_t *value_terms(const CoreRegisters *registers, CoreValue value, int dim)
{
    return value.terms + registers->starts[dim];
}

int64_t value_at(const CoreRegisters *registers, CoreValue value, const int *coordinates);
/* The dimensions along which it differs within a box that is not empty. */
uint32_t value_dims_within(const CoreRegisters *registers, CoreValue value, const CoreBox *box);

/* Whether the result of an integer instruction is such a sum of terms. */
bool registers_can_calculate(const CoreRegisters *registers, const IsaInstruction *instruction);
/* Does an integer instruction that passes that, or a `coord`. */
bool registers_calculate(CoreRegisters *registers, const IsaInstruction *instruction);

#endif
