/* What the instruction sets share: the form of their tables, and decoded code.
 *
 * A family declares each instruction once, as a row of an IsaTable. The encoder, decoder,
 * validator, assembler, disassembler and reference page are loops over that table. Instructions
 * are a variable number of 32-bit words, and any integer in them may be a register. */
#ifndef KILN_TARGETS_ISA_H
#define KILN_TARGETS_ISA_H

#include "support/arena.h"
#include "support/error.h"
#include "support/factors.h"
#include "support/scalar.h"
#include "targets/target.h"

enum { ISA_REGISTER_COUNT = 256, ISA_MAX_OPERANDS = 7 + FACTORS_MAX_EXTRAS };

/* At an entry r0 holds the chip's index and r1 the core's; the entry's run-time lengths follow,
 * and every other register is zero. */
enum { ISA_REGISTER_CHIP = 0, ISA_REGISTER_CORE = 1, ISA_REGISTER_FIRST_LENGTH = 2 };

/* Where a tensor operand lies. Addresses are in bytes, from zero in each space. */
typedef enum {
    SPACE_IMMEDIATE = 0, /* one value, held in the instruction */
    SPACE_DRAM = 1,      /* inputs, outputs and temporaries */
    SPACE_CONSTANT = 2,  /* read-only DRAM, filled from the program file */
    SPACE_STATE = 3,     /* DRAM that starts zeroed and lasts from call to call */
    SPACE_SCRATCHPAD = 4,
    SPACE_ACCUMULATOR = 5,
    SPACE_MESSAGE = 6, /* no memory: the place of an element within a message between cores */
    SPACE_COUNT
} Space;

typedef enum {
    OPERAND_REGISTER,  /* written by the instruction:  r7 */
    OPERAND_VALUE,     /* an integer or a register:    128, r7 */
    OPERAND_LIST,      /* up to MAX_RANK values:       [r7, 64] */
    OPERAND_TENSOR,    /* address and strides:         spad.f32[r7: 64, 1], or f32(0.5) */
    OPERAND_LABEL,     /* an instruction's index:      .loop */
    OPERAND_UNIT,      /* one of the family's units:   matrix */
    OPERAND_SEMAPHORE, /*                             s3 */
    OPERAND_LANES,     /* a value for each lane:      v4, v[8:15], p0, !p0, r7, 0.5 */
    OPERAND_ADDRESS,   /* an address for each lane:   global[r7 + v2 + 64] */
    OPERAND_FRAGMENT,  /* a warp's matrix:            frag.f32(v[8:39], 32x32, v2, v3) */
} OperandKind;

enum { ISA_LANE_REGISTER_COUNT = 255, ISA_PREDICATE_COUNT = 8 };

/* Consecutive lane registers of 32 bits, or one predicate. There are none if `count` is zero. */
typedef struct {
    uint8_t first, count;
    bool is_predicate;
    bool is_negated; /* only a guard or a condition may be */
} IsaLanes;

/* The items of a fragment: its size, and the lane registers that hold its first row and column. */
enum { FRAGMENT_ROWS, FRAGMENT_COLUMNS, FRAGMENT_ROW_AT, FRAGMENT_COLUMN_AT, FRAGMENT_ITEMS };

/* A 64-bit integer, or the register that holds it. */
typedef struct {
    int64_t number;
    bool is_register;
} IsaValue;

/* OPERAND_LANES is `lanes`; or without any, `value`: the bits of an immediate of type `dtype`, or
 * the register whose low bits serve every lane. `dtype` follows from the instruction's types.
 *
 * OPERAND_ADDRESS is, in bytes of `space`, the sum of the number `value`, of the register in
 * `items` if `count` is 1, and of `lanes`: none, one register as an i32, or two as an i64.
 *
 * OPERAND_FRAGMENT is `lanes`, which hold elements of `dtype`, and FRAGMENT_ITEMS plain numbers. */
typedef struct {
    /* A tensor's address, or the bits of an immediate one. Unused by a list. For the other kinds,
     * the value, or the number of the register, instruction, unit or semaphore. */
    IsaValue value;
    Space space;
    DType dtype;
    int count; /* of `items`: a list's values, or a tensor's strides in elements */
    IsaLanes lanes;
    const IsaValue *items;
} IsaOperand;

typedef struct IsaOpcode IsaOpcode;

typedef struct {
    const IsaOpcode *opcode;
    int operand_count;
    const IsaOperand *operands;
    /* The types after the mnemonic, as in cast.f32.i64, if its row has any. Where only one is
     * written, the second is the same. */
    DType types[2];
    IsaLanes guard; /* a predicate: only the lanes in which it holds take part */
    uint8_t extras; /* of a product, as support/factors.h has them: they are its last operands */
} IsaInstruction;

typedef ARRAY(IsaInstruction) IsaCode;

/* The types that follow a mnemonic. */
typedef enum { SUFFIX_NONE, SUFFIX_ONE, SUFFIX_ONE_OR_TWO, SUFFIX_TWO } IsaSuffix;

/* The type of an OPERAND_LANES: one of the instruction's, that of their products, or a fixed one. A
 * condition is a predicate, which may be negated. */
typedef enum {
    LANES_FIRST,
    LANES_SECOND,
    LANES_PRODUCT,
    LANES_I32,
    LANES_BOOL,
    LANES_CONDITION
} IsaLanesType;

/* What an instruction does to the regions of structured code. */
typedef enum { NESTING_NONE, NESTING_OPENS, NESTING_DIVIDES, NESTING_CLOSES } IsaNesting;

typedef bool IsaCheck(const IsaInstruction *instruction, const Target *target, Error *error);

typedef struct {
    const char *name;
    OperandKind kind;
    unsigned spaces; /* for a tensor or an address, bit (1 << space) for each that is allowed */
    bool is_written;
    bool is_count; /* its values are never negative */
    IsaLanesType type;
    bool is_extra; /* all such fields are alike, and an instruction uses as many as it has extras */
} IsaField;

struct IsaOpcode {
    const char *name;
    int number;                        /* in program files, for ever */
    int unit;                          /* whose queue it joins */
    IsaField fields[ISA_MAX_OPERANDS]; /* up to the first without a name */
    const char *meaning;
    /* The rules that the fields do not express, for an instruction that fits them. May be NULL. */
    IsaCheck *check;
    bool ends_flow;         /* control never passes from it to the next instruction */
    bool has_several_nests; /* its lists differ in rank, and `check` matches strides to them */
    bool takes_guard;
    IsaSuffix suffix;
    IsaNesting nesting;
};

typedef struct IsaTable {
    const IsaOpcode *opcodes; /* a row without a name is a gap; walk them with isa_next */
    int opcode_count;
    const char *const *unit_names; /* unit 0 issues the instructions and has no queue */
    int unit_count;
    int semaphore_count;
    const char *space_names[SPACE_COUNT]; /* NULL for a space that the family lacks */
    bool has_lanes, has_tasks;
    /* The rules between instructions that are each valid. On failure `*culprit` is the index of
     * one. May be NULL. */
    bool (*check_structure)(const Target *target, const IsaCode *code, int *culprit, Error *error);
} IsaTable;

const IsaTable *isa_of_target(const Target *target);

/* NULL if the table has no such instruction. */
const IsaOpcode *isa_find(const IsaTable *table, int number);
/* The row after `opcode`, or for NULL the first; NULL after the last. */
const IsaOpcode *isa_next(const IsaTable *table, const IsaOpcode *opcode);
/* Of those that every instruction has. */
int isa_field_count(const IsaOpcode *opcode);
bool isa_takes_extras(const IsaOpcode *opcode);
const char *isa_operand_name(const IsaInstruction *instruction, int index);
/* The same for its tensor number `tensor`, from 0. */
const char *isa_tensor_name(const IsaInstruction *instruction, int tensor);

/* Which operand of a product is an input of its factors. */
static inline int isa_factor_operand(const IsaInstruction *product, int input)
{
    return input < 2 ? 1 + input
                     : product->operand_count - factors_input_count(product->extras) + input;
}

/* Of a product whose operands suit its fields. Their block is what sizes and strides that are
 * numbers show. */
Factors isa_factors(const IsaInstruction *product);

/* The opcodes of every family that has labels. Integers wrap. */
enum {
    ISA_JUMP = 0x02,      /* target */
    ISA_BRANCH_LT = 0x03, /* a, b, target */
    ISA_BRANCH_NE = 0x04,
    ISA_SET = 0x08, /* result, a */
    ISA_ADD = 0x09, /* result, a, b */
    ISA_SUB = 0x0a,
    ISA_MIN = 0x0b,
    ISA_MAX = 0x0c,
    ISA_MUL_ADD = 0x0d, /* result, a, b, c: a * b + c */
};

/* The opcodes of every family that has a vector unit. The last two are followed by one for each
 * ScalarOp, as any multiple of ISA_OPS_APART may be. */
enum {
    ISA_VECTOR_DOT = 0x40,  /* result, a, b, shape, accumulate: result += a * b */
    ISA_VECTOR_IOTA = 0x41, /* result, shape, start, steps */
    ISA_OPS_APART = 0x100,
    ISA_VECTOR_REDUCE = 0x100, /* result, source, shape, accumulate */
    ISA_VECTOR_MAP = 0x200,    /* result, one to three operands, shape */
};

/* The opcodes of every family for the links between chips, and the operands of the first two. */
enum { ISA_LINK_SEND = 0xf0, ISA_LINK_RECEIVE = 0xf1, ISA_LINK_WAIT = 0xf2 };
enum { LINK_TENSOR, LINK_SHAPE, LINK_STRIDE, LINK_SIZE, LINK_HOP, LINK_PITCH, LINK_SHIFT };

static inline bool isa_is_link(int opcode)
{
    return opcode >= ISA_LINK_SEND && opcode <= ISA_LINK_WAIT;
}

/* The operands of every family's `peek`. */
enum { ISA_PEEK_RESULT, ISA_PEEK_TURN, ISA_PEEK_FLAG };

static inline ScalarOp isa_scalar_op(const IsaOpcode *opcode)
{
    return (ScalarOp)(opcode->number < ISA_OPS_APART ? 0 : opcode->number % ISA_OPS_APART);
}

/* An opcode's number without its ScalarOp. */
static inline int isa_base_number(const IsaOpcode *opcode)
{
    return opcode->number - (int)isa_scalar_op(opcode);
}

/* By how much an instruction deepens the regions around the next one. */
static inline int isa_depth_change(const IsaOpcode *opcode)
{
    return (opcode->nesting == NESTING_OPENS) - (opcode->nesting == NESTING_CLOSES);
}

/* The lane registers that one value of a type takes. */
static inline int isa_lane_words(DType dtype)
{
    return dtype_size(dtype) > 4 ? 2 : 1;
}

/* The lane registers or the predicate that a valid instruction writes; of count zero if none. */
static inline IsaLanes isa_result_lanes(const IsaInstruction *instruction)
{
    const IsaField *field = instruction->opcode->fields;
    bool has_result = field->is_written && field->kind != OPERAND_ADDRESS;
    return has_result ? instruction->operands[0].lanes : (IsaLanes){0};
}

/* The type that the instruction's types give to an OPERAND_LANES. */
DType isa_lanes_type(const IsaInstruction *instruction, int index);
/* The values that a lane has in an OPERAND_LANES or an OPERAND_FRAGMENT. */
int isa_value_count(const IsaOperand *operand);
/* The most that any OPERAND_LANES of the instruction has, which is how often it is done. */
int isa_repeat_count(const IsaInstruction *instruction);

/* The registers of value `index` of an operand, or of its only value. */
static inline IsaLanes isa_value_lanes(const IsaOperand *operand, int index)
{
    IsaLanes lanes = operand->lanes;
    int words = isa_lane_words(operand->dtype);
    return lanes.count <= words
               ? lanes
               : (IsaLanes){(uint8_t)(lanes.first + index * words), (uint8_t)words};
}

/* As the family's assembly writes it, such as "spad" or "shared". */
const char *isa_space_name(const IsaTable *table, Space space);
/* Appends the names in a field's set of spaces, as "spad or acc". */
void isa_print_spaces(Text *text, const IsaTable *table, unsigned spaces);

bool isa_check_dtype(DType dtype, Error *error);
/* Refuses a float on a machine that has none. */
bool isa_check_floats(const Target *target, DType dtype, Error *error);

/* Checks one instruction of `code` against its row and the target. An immediate tensor has no
 * strides; every other tensor and list of an instruction has one item for each dimension. */
bool isa_validate(const Target *target, const IsaCode *code, int index, Error *error);

/* Appends a valid instruction as assembly, with its guard, mnemonic and types padded to `columns`
 * before any operands. The label of instruction 7 is .L7. */
void isa_print(Text *text, const IsaTable *table, const IsaInstruction *instruction, int columns);
/* Appends Markdown: each unit's introduction and instructions, and then the rules of arithmetic. */
void isa_print_reference(Text *text, const IsaTable *table, const char *const *introductions);
/* The paragraph that follows those on the page of a family with a vector unit. */
extern const char isa_reductions_reference[];

#endif
