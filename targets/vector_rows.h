/* The instructions of a vector unit, for the tables of the families that have one. Where
 * VECTOR_ROWS stands, VECTOR_UNIT must name the unit and ON_CHIP the spaces that it reaches. */
#ifndef KILN_TARGETS_VECTOR_ROWS_H
#define KILN_TARGETS_VECTOR_ROWS_H

#include "targets/isa_rows.h"

// clang-format off
#define MAP_OPERANDS_1 READS("a", ON_CHIP | IMMEDIATE)
#define MAP_OPERANDS_2 MAP_OPERANDS_1, READS("b", ON_CHIP | IMMEDIATE)
#define MAP_OPERANDS_3 MAP_OPERANDS_2, READS("c", ON_CHIP | IMMEDIATE)

#define AS_MAP(id, number, text, operands, traits, meaning)                  \
    {"vec." text, ISA_VECTOR_MAP + (number), VECTOR_UNIT,                    \
     {RESULT(ON_CHIP), MAP_OPERANDS_##operands, NEST}, "result = " meaning, isa_check_map},

/* An operation that does not reduce leaves a gap. */
#define AS_REDUCE(id, number, text, operands, traits, meaning)               \
    {(traits) & SCALAR_REDUCES ? "vec.reduce." text : NULL,                  \
     ISA_VECTOR_REDUCE + (number), VECTOR_UNIT,                              \
     {RESULT(ON_CHIP), READS("source", ON_CHIP), NEST, VALUE("accumulate")}, \
     "Folds source into result with `vec." text "`", isa_check_reduce},

#define VECTOR_ROWS                                                                           \
    {"vec.dot", ISA_VECTOR_DOT, VECTOR_UNIT,                                                  \
     {RESULT(ON_CHIP), READS("a", ON_CHIP), READS("b", ON_CHIP), NEST, VALUE("accumulate"),   \
      EXTRAS},                                                                                \
     "result += a * b, for any number type", isa_check_product},                              \
    {"vec.iota", ISA_VECTOR_IOTA, VECTOR_UNIT,                                                \
     {RESULT(ON_CHIP), NEST, VALUE("start"), LIST("steps")},                                  \
     "result = start + the sum of index * steps, wrapping in 64 bits, cast from i64"},        \
    SCALAR_OPS(AS_REDUCE)                                                                     \
    SCALAR_OPS(AS_MAP)
// clang-format on

bool isa_check_indices(DType dtype, Error *error);

/* For IsaOpcode.check. A reduction may work in place, and then has no source. */
IsaCheck isa_check_map, isa_check_reduce;

#endif
