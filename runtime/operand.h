/* Reads an instruction's tensor operands. Sizes, strides and addresses can come from registers, so
 * this is where an untrusted program is kept inside its memories, for every family and engine. */
#ifndef KILN_RUNTIME_OPERAND_H
#define KILN_RUNTIME_OPERAND_H

#include "targets/program.h"

typedef struct {
    Space space;
    union {
        int64_t address; /* for the source of a padded copy, that of index `low` */
        uint64_t bits;   /* of an immediate */
    };
} Place;

/* The part of a padded copy's nest that is read: 0 <= low <= high <= shape. */
typedef struct {
    int64_t low[MAX_RANK], high[MAX_RANK];
    Shape valid;
} Padding;

/* The addresses of the lowest and highest elements of a tensor. */
typedef struct {
    int64_t lowest, highest;
    bool overflows;
} Extent;

/* Addresses from `start` to below `end`. */
typedef struct {
    int64_t start, end;
} Span;

static inline bool spans_meet(Span a, Span b)
{
    return max_i64(a.start, b.start) < min_i64(a.end, b.end);
}

static inline int64_t operand_value(IsaValue value, const int64_t *registers)
{
    return value.is_register ? registers[value.number] : value.number;
}

/* The register of 64 bits that an instruction has as its result, or -1. */
static inline int operand_result_register(const IsaInstruction *instruction)
{
    return instruction->operand_count && instruction->opcode->fields[0].kind == OPERAND_REGISTER
               ? (int)instruction->operands[0].value.number
               : -1;
}

static inline void operand_read_list(const IsaOperand *operand, const int64_t *registers,
                                     int64_t *values)
{
    for (int i = 0; i < operand->count; i++)
        values[i] = operand_value(operand->items[i], registers);
}

/* The value of a type that lies in the low bits of a register. */
static inline uint64_t operand_low_bits(uint64_t bits, DType dtype)
{
    return dtype == DTYPE_BOOL ? bits & 1 : bits & low_bits(8 * dtype_size(dtype));
}

/* Leaves the view without data. */
void operand_read_tensor(const IsaOperand *operand, const int64_t *registers, Place *place,
                         View *view);

/* Reads the two lists at `bounds`, and moves the source's address to index `low`. False if that
 * overflows. */
bool operand_read_padding(const IsaOperand *bounds, const int64_t *registers, const Shape *shape,
                          const View *source, int64_t *address, Padding *padding);
/* The same for bounds that are read already. */
bool operand_clamp_padding(const Shape *shape, const int64_t *strides, DType dtype,
                           int64_t *address, Padding *padding);

/* Reduces the strides that move nothing, in an empty nest or a dimension of size 1, to 0 or 1. They
 * keep their roles, and no arithmetic on them can overflow. */
void operand_tame_strides(const Shape *reach, bool is_empty, int64_t *strides);

/* Widens an extent by a dimension that is not empty. */
void extent_widen(Extent *extent, int64_t size, int64_t stride, DType dtype);

static inline void extent_widen_by_nest(Extent *extent, const Shape *nest, const int64_t *strides,
                                        DType dtype)
{
    for (int d = 0; d < nest->rank; d++)
        extent_widen(extent, nest->dims[d], strides[d], dtype);
}

/* An operand of an instruction, for messages, and the size of its memory. */
typedef struct {
    const Program *program;
    const char *name;
    Space space;
    int64_t size_bytes;
} OperandSite;

static inline bool extent_fits(Extent extent, DType dtype, int64_t size_bytes)
{
    return !extent.overflows && extent.lowest >= 0 &&
           extent.highest <= size_bytes - dtype_size(dtype);
}

/* These two append the cause of a fault. The first is for an extent that does not fit. */
void operand_describe_extent(Text *message, const OperandSite *site, Extent extent, DType dtype);
void operand_describe_shape(Text *message, const Shape *shape);

#endif
