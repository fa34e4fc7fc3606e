/* Elements as expressions of C: in registers, in memory, and from one type to another.
 *
 * An element's bits are a u32 or a u64 with zeros above them. Its value has the type of C that it
 * computes in: float for every float but f64, int or u32 for the integers of up to 32 bits and for
 * bool, and double, i64 or u64. An expression that is returned can be any operator's operand. */
#ifndef KILN_RUNTIME_PRINTER_VALUES_H
#define KILN_RUNTIME_PRINTER_VALUES_H

#include "runtime/printer/printer.h"

/* f32, f64, i32, u32, i64 or u64: what the kit calls the type that it computes in. */
const char *value_class(DType dtype);
const char *value_literal(Printer *p, Scalar scalar);
const char *value_of_bits(Printer *p, DType dtype, const char *bits);
/* Rounds a float, and wraps an integer. */
const char *value_to_bits(Printer *p, DType dtype, const char *value);
/* `cast` or `saturate`, short of the last rounding, which value_to_bits does. */
const char *value_convert(Printer *p, ScalarOp op, DType to, DType from, const char *value);
/* a * b + c, for values of `factors` and a sum of `sums`. */
const char *value_multiply_add(Printer *p, DType factors, DType sums, const char *a, const char *b,
                               const char *c);
/* Whether the target's accumulator is narrower than an i32, or saturates, for such factors. */
bool value_sums_are_limited(const Printer *p, DType factors);

/* One of the values of an OPERAND_LANES or an OPERAND_FRAGMENT. */
typedef struct {
    const IsaOperand *operand;
    Term index; /* ignored if it has only one */
} Slot;

/* The number of its first register. */
Term slot_register(Printer *p, Slot slot);
const char *slot_bits(Printer *p, Slot slot);
const char *slot_value(Printer *p, Slot slot);
/* For integer arithmetic that wraps: a u32 or a u64, whose low bits are the element's. */
const char *slot_unsigned(Printer *p, Slot slot);
/* These give a statement. */
const char *slot_set_bits(Printer *p, Slot slot, const char *bits);
const char *slot_set_value(Printer *p, Slot slot, const char *value);

/* The start of a tensor or of an address. Offsets are added to it. */
Term memory_base(Printer *p, Space space, Term address);
const char *memory_name(Space space);
/* An aligned place of 1 to 16 bytes, to read or to assign to. */
const char *memory_place(Printer *p, Space space, int64_t bytes, Term address);
/* The bits of an element, and a statement that stores them, at any alignment. */
const char *memory_load(Printer *p, Space space, DType dtype, Term address);
const char *memory_store(Printer *p, Space space, DType dtype, Term address, const char *bits);
/* A statement that moves `count` values from `first` on, in one aligned access. */
const char *memory_move(Printer *p, bool is_store, Slot first, int64_t count, Space space,
                        Term address);

#endif
