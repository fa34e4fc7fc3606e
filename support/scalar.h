/* The elementwise operations: one list for the IRs and the instruction sets, and one
 * implementation for the interpreters, constant folding and the runtime's general path.
 *
 * Floats. f16, bf16 and tf32 compute in f32 and round once. Denormals are kept. Every operation
 * other than copy, select and bitcast gives the canonical NaN (sign clear, only the top fraction
 * bit set) where its result is a NaN. Transcendental functions give the same bits on every host.
 *
 * minifloat.h says how a cast to a float of 8 bits or fewer treats what that cannot hold.
 *
 * Integers wrap. Division or remainder by zero gives zero. Shifts by the width or more shift every
 * bit out; the count is read as unsigned. */
#ifndef KILN_SUPPORT_SCALAR_H
#define KILN_SUPPORT_SCALAR_H

#include "support/dtype.h"

enum {
    /* The operand types that an operation accepts. */
    SCALAR_ON_FLOAT = 1 << 0,
    SCALAR_ON_INTEGER = 1 << 1,
    SCALAR_ON_BOOL = 1 << 2,
    SCALAR_ON_STORAGE = 1 << 3, /* see dtype_is_storage; the others leave these types out */
    SCALAR_ON_NUMBER = SCALAR_ON_FLOAT | SCALAR_ON_INTEGER,
    SCALAR_ON_BITS = SCALAR_ON_INTEGER | SCALAR_ON_BOOL,
    SCALAR_ON_ORDERED = SCALAR_ON_NUMBER | SCALAR_ON_BOOL,
    SCALAR_ON_PATTERN = SCALAR_ON_NUMBER | SCALAR_ON_STORAGE, /* any bits are a value */
    SCALAR_ON_ANY = SCALAR_ON_ORDERED | SCALAR_ON_STORAGE,

    SCALAR_PREDICATE = 1 << 4, /* the result is bool */
    SCALAR_COMMUTES = 1 << 5,
    SCALAR_SLOW = 1 << 6,     /* a lane takes the description's `slow` cycles */
    SCALAR_REDUCES = 1 << 7,  /* may be the operation of a reduction */
    SCALAR_CONVERTS = 1 << 8, /* the result's type is given, not inferred */
    SCALAR_ON_I32 = 1 << 9,   /* of the operand types, that one alone */
};

/* Opcodes derive from the numbers, so those never change. */
// clang-format off
#define SCALAR_OPS(X) /* id, number, text, operands, traits, meaning */ \
    X(COPY,   0, "copy",   1, SCALAR_ON_ANY, "a") \
    X(CAST,   1, "cast",   1, SCALAR_ON_ANY | SCALAR_CONVERTS, "a in the result's type: to a float it rounds once to nearest even; float to integer truncates and saturates, with NaN as 0; integer to integer wraps; to bool it is a != 0") \
    X(SELECT, 2, "select", 3, SCALAR_ON_ANY, "b where the bool a is true, otherwise c") \
    X(ADD,    3, "add",    2, SCALAR_ON_NUMBER | SCALAR_COMMUTES | SCALAR_REDUCES, "a + b") \
    X(SUB,    4, "sub",    2, SCALAR_ON_NUMBER, "a - b") \
    X(MUL,    5, "mul",    2, SCALAR_ON_NUMBER | SCALAR_COMMUTES | SCALAR_REDUCES, "a * b") \
    X(DIV,    6, "div",    2, SCALAR_ON_NUMBER | SCALAR_SLOW, "a / b; integers truncate") \
    X(REM,    7, "rem",    2, SCALAR_ON_NUMBER | SCALAR_SLOW, "the remainder of a / b, with the sign of a") \
    X(POW,    8, "pow",    2, SCALAR_ON_NUMBER | SCALAR_SLOW, "a to the power b; integers truncate") \
    X(MAX,    9, "max",    2, SCALAR_ON_ORDERED | SCALAR_REDUCES, "a if a > b, otherwise b; NaN if either is") \
    X(MIN,   10, "min",    2, SCALAR_ON_ORDERED | SCALAR_REDUCES, "a if a < b, otherwise b; NaN if either is") \
    X(NEG,   11, "neg",    1, SCALAR_ON_NUMBER, "-a") \
    X(ABS,   12, "abs",    1, SCALAR_ON_NUMBER, "the magnitude of a") \
    X(EQ,    13, "eq",     2, SCALAR_ON_ANY | SCALAR_PREDICATE | SCALAR_COMMUTES, "a == b") \
    X(NE,    14, "ne",     2, SCALAR_ON_ANY | SCALAR_PREDICATE | SCALAR_COMMUTES, "a != b") \
    X(LT,    15, "lt",     2, SCALAR_ON_NUMBER | SCALAR_PREDICATE, "a < b") \
    X(LE,    16, "le",     2, SCALAR_ON_NUMBER | SCALAR_PREDICATE, "a <= b") \
    X(AND,   17, "and",    2, SCALAR_ON_BITS | SCALAR_COMMUTES, "a and b, bit by bit") \
    X(OR,    18, "or",     2, SCALAR_ON_BITS | SCALAR_COMMUTES, "a or b, bit by bit") \
    X(XOR,   19, "xor",    2, SCALAR_ON_BITS | SCALAR_COMMUTES, "a xor b, bit by bit") \
    X(NOT,   20, "not",    1, SCALAR_ON_BITS, "the complement of a") \
    X(SHL,   21, "shl",    2, SCALAR_ON_INTEGER, "a shifted left by b") \
    X(SHR,   22, "shr",    2, SCALAR_ON_INTEGER, "a shifted right by b, keeping the sign of a signed type") \
    X(FLOOR, 23, "floor",  1, SCALAR_ON_FLOAT, "a rounded down") \
    X(CEIL,  24, "ceil",   1, SCALAR_ON_FLOAT, "a rounded up") \
    X(ROUND, 25, "round",  1, SCALAR_ON_FLOAT, "a rounded to the nearest integer, ties to even") \
    X(SQRT,  26, "sqrt",   1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the square root of a") \
    X(EXP,   27, "exp",    1, SCALAR_ON_FLOAT | SCALAR_SLOW, "e to the power a") \
    X(LOG,   28, "log",    1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the natural logarithm of a") \
    X(TANH,  29, "tanh",   1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the hyperbolic tangent of a") \
    X(ERF,   30, "erf",    1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the error function of a") \
    X(SIN,   31, "sin",    1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the sine of a") \
    X(COS,   32, "cos",    1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the cosine of a") \
    X(EXPM1, 33, "expm1",  1, SCALAR_ON_FLOAT | SCALAR_SLOW, "exp(a) - 1, accurate near zero") \
    X(LOG1P, 34, "log1p",  1, SCALAR_ON_FLOAT | SCALAR_SLOW, "log(1 + a), accurate near zero") \
    X(ASIN,  35, "asin",   1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the angle from -pi/2 to pi/2 whose sine is a") \
    X(ACOS,  36, "acos",   1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the angle from 0 to pi whose cosine is a") \
    X(ATAN,  37, "atan",   1, SCALAR_ON_FLOAT | SCALAR_SLOW, "the angle from -pi/2 to pi/2 whose tangent is a") \
    X(BITCAST, 38, "bitcast", 1, SCALAR_ON_PATTERN | SCALAR_CONVERTS, "the bits of a in the result's type, which has as many and is not bool") \
    X(MULADD, 39, "muladd", 3, SCALAR_ON_FLOAT, "a * b + c, without rounding the product") \
    X(SATURATE, 40, "saturate", 1, SCALAR_ON_PATTERN | SCALAR_CONVERTS, "a in the result's type, which is not bool, rounded to nearest even and clamped to that type's finite range; NaN is 0 in a type that has none") \
    X(RESCALE, 41, "rescale", 3, SCALAR_ON_I32, "a * b / 2^(c % 64) from the exact product, saturated; c is read as unsigned, and c / 64 rounds it half to even (1), half away from zero (2), down (3), towards zero (4), twice (5: half up at 2^31, saturating, then half away from zero) or else half up")
// clang-format on

/* How `rescale` rounds. Program files store the numbers.
 *
 * ROUNDING_DOUBLE is that of gemmlowp and TensorFlow Lite: a doubling high multiply, which rounds
 * half up and saturates, and then a shift by the remaining shift - 31 that rounds half away from
 * zero. For a shift below 31 they first shift `a` left, which is a single rounding half up; where
 * that overflows their i32, `rescale` saturates. */
typedef enum {
    ROUNDING_HALF_UP = 1,
    ROUNDING_HALF_EVEN = 2,
    ROUNDING_HALF_AWAY = 3,
    ROUNDING_FLOOR = 4,
    ROUNDING_TRUNCATE = 5,
    ROUNDING_DOUBLE = 6
} Rounding;

/* The operand c of `rescale`, for a shift of 0 to 63. */
static inline int32_t scalar_rescale_control(int shift, Rounding rounding)
{
    return shift + 64 * ((int)rounding - 1);
}

#define AS_ENUM(id, number, ...) SCALAR_##id = (number),
typedef enum { SCALAR_OPS(AS_ENUM) SCALAR_OP_COUNT } ScalarOp;
#undef AS_ENUM

enum { SCALAR_MAX_OPERANDS = 3 };

typedef struct {
    const char *name;
    int operand_count;
    unsigned traits;
    const char *meaning;
} ScalarOpInfo;

extern const ScalarOpInfo scalar_op_info[SCALAR_OP_COUNT];

/* The type that `op` gives for operands of these types, or DTYPE_NONE if it does not take them.
 * Operands share one type, except the bool of select. One that converts gives `cast_to`; other
 * operations ignore it. */
DType scalar_result_type(ScalarOp op, const DType *operands, DType cast_to);

/* The value with which a reduction by `op` starts. */
Scalar scalar_identity(ScalarOp op, DType dtype);

/* The largest finite value of a float type. */
double scalar_largest_finite(DType dtype);

/* Elements `stride` elements apart, at any alignment. A stride of zero repeats one element. */
typedef struct {
    void *data;
    DType dtype;
    int64_t stride;
} ScalarRow;

/* result[i] = op(operands[0][i], ...) for i below `count`. The types must suit
 * scalar_result_type. The result may be the same row as an operand; under any other overlap the
 * values are unspecified. */
void scalar_apply(ScalarOp op, int64_t count, ScalarRow result, const ScalarRow *operands);

#endif
