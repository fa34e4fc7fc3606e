/* What the families' reference pages share: the tables of instructions, and the arithmetic. */
#include "support/scalar.h"
#include "targets/isa.h"

static const char arithmetic[] =
    "## Arithmetic\n"
    "\n"
    "These rules fix every bit of a result, whatever the host.\n"
    "\n"
    "**Floats.** f16 and bf16 compute in f32 and round once, to nearest even. Denormals are\n"
    "kept. Every operation other than a copy, a select or a bitcast gives the canonical NaN (sign\n"
    "clear, only the top fraction bit set) where its result is a NaN. Each transcendental\n"
    "function has one implementation. The [storage types](types.md) have their own rules.\n"
    "\n"
    "**Integers** wrap. Division or remainder by zero gives zero. A shift's count is read as\n"
    "unsigned, and a shift by the width or more shifts every bit out.\n"
    "\n"
    "**Products.** a and b have one type that has arithmetic, or are each i8 or u8. The result\n"
    "is f32 for f16 and bf16, i32 for integers narrower than that, and otherwise their own\n"
    "type. Each result of a matrix product is a chain of fused multiply-adds over its K\n"
    "dimensions in row-major order.\n"
    "bf16 alone differs: the flattened K goes in pairs, the odd element first and a missing one\n"
    "as +0, and denormal operands and sums are flushed to zero.\n"
    "Sums of 8- and 16-bit integers wrap or saturate after each multiply-add, as the\n"
    "[`arithmetic`](targets.md#arithmetic) of the description says.\n"
    "\n"
    "**Narrow factors.** A product of tiles also takes two 8-bit floats, which it sums as it\n"
    "does f32, and 8 bits or fewer beside a wider float. Its extras are tensors on chip that may\n"
    "follow its other operands by name, as in `b.scale=...`, in this order: `a.scale`, `a.zero`,\n"
    "`a.positions`, `b.scale`, `b.zero`, `b.positions`. [Narrow products](narrow-products.md)\n"
    "defines them.\n";

static void print_accepted_types(Text *text)
{
    static const struct {
        unsigned traits;
        const char *name;
    } groups[] = {
        {SCALAR_ON_ANY, "Any type"},
        {SCALAR_ON_PATTERN, "Any but bool"},
        {SCALAR_ON_ORDERED, "Floats, integers and bool"},
        {SCALAR_ON_NUMBER, "Floats and integers"},
        {SCALAR_ON_FLOAT, "Floats"},
        {SCALAR_ON_BITS, "Integers and bool"},
        {SCALAR_ON_INTEGER, "Integers"},
        {SCALAR_ON_I32, "i32"},
    };
    text_add(text,
             "| Operands | Operations; those in bold take `vector.slow` cycles |\n|---|---|\n");
    for (int i = 0; i < COUNT_OF(groups); i++) {
        text_format(text, "| %s |", groups[i].name);
        for (int op = 0, listed = 0; op < SCALAR_OP_COUNT; op++) {
            const ScalarOpInfo *info = &scalar_op_info[op];
            const char *bold = info->traits & SCALAR_SLOW ? "**" : "";
            if ((info->traits & (SCALAR_ON_ANY | SCALAR_ON_I32)) == groups[i].traits)
                text_format(text, "%s %s%s%s", listed++ ? "," : "", bold, info->name, bold);
        }
        text_add(text, " |\n");
    }
    text_add(text, "\nOnly the first two rows take the [storage types](types.md).\n");
}

static void print_field(Text *text, const IsaTable *table, const IsaOpcode *opcode, int index)
{
    static const char *const kinds[] = {
        [OPERAND_REGISTER] = "register", [OPERAND_VALUE] = "value",
        [OPERAND_LIST] = "list",         [OPERAND_LABEL] = "label",
        [OPERAND_UNIT] = "unit",         [OPERAND_SEMAPHORE] = "semaphore",
        [OPERAND_FRAGMENT] = "fragment",
    };
    static const char *const types[] = {
        [LANES_FIRST] = "T", [LANES_SECOND] = "U",  [LANES_PRODUCT] = "sum",
        [LANES_I32] = "i32", [LANES_BOOL] = "bool", [LANES_CONDITION] = "predicate",
    };
    const IsaField *field = &opcode->fields[index];
    bool is_first = field->type == LANES_SECOND && opcode->suffix == SUFFIX_ONE;
    text_format(text, "`%s` (", field->name);
    if (field->spaces)
        isa_print_spaces(text, table, field->spaces);
    else if (field->kind == OPERAND_LANES)
        text_add(text, types[is_first ? LANES_FIRST : field->type]);
    else
        text_add(text, kinds[field->kind]);
    text_add(text, ")");
}

static void print_unit(Text *text, const IsaTable *table, int unit)
{
    text_add(text, "| Instruction | Opcode | Operands | Meaning |\n|---|---|---|---|\n");
    for (const IsaOpcode *opcode = NULL; (opcode = isa_next(table, opcode));) {
        if (opcode->unit != unit)
            continue;
        text_format(text, "| `%s%s%s` | 0x%03x | ", opcode->name, opcode->suffix ? ".T" : "",
                    opcode->suffix > SUFFIX_ONE ? ".U" : "", (unsigned)opcode->number);
        for (int i = 0; i < isa_field_count(opcode); i++) {
            text_add(text, i ? ", " : "");
            print_field(text, table, opcode, i);
        }
        text_add(text, isa_takes_extras(opcode) ? ", [extras](#arithmetic)" : "");
        text_format(text, " | %s |\n", opcode->meaning);
    }
}

void isa_print_reference(Text *text, const IsaTable *table, const char *const *introductions)
{
    for (int unit = 0; unit < table->unit_count; unit++) {
        text_format(text, "\n%s\n", introductions[unit]);
        print_unit(text, table, unit);
    }
    text_format(text, "\n%s\n", arithmetic);
    print_accepted_types(text);
}

const char isa_reductions_reference[] =
    "\n"
    "**Reductions** keep the type, and start afresh from the operation's identity. The nest is\n"
    "walked in row-major order with result = op(result, x). If the last dimension is kept, x is\n"
    "one element. If it is reduced, x is the fold of a whole row: element i goes to partial i %\n"
    "16, each partial starting from the identity, and then partial[j] = op(partial[j], partial[j\n"
    "+ w]) for w = 8, 4, 2, 1.\n";
