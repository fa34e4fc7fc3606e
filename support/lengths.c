#include "support/lengths.h"

#include <inttypes.h>

LengthId lengths_find(const Lengths *lengths, const char *name)
{
    for (int i = 0; i < lengths->count; i++) {
        if (strcmp(lengths->items[i].name, name) == 0)
            return (LengthId)(i + 1);
    }
    return 0;
}

static const char *find_fault(const Lengths *lengths, int index)
{
    const Length *length = &lengths->items[index];
    if (index >= LENGTHS_MAX)
        return "there are too many lengths";
    if (lengths_find(lengths, length->name) != index + 1)
        return "it is declared twice";
    if (length->kind < LENGTH_GIVEN || length->kind > LENGTH_FOUND)
        return "its kind is unknown";
    if (length->least < 0 || length->least > length->most || length->most > MAX_ELEMENTS)
        return "its range is empty, negative or too large";
    for (int i = 0; i < LENGTH_OPERANDS && length->kind == LENGTH_DERIVED; i++) {
        LengthId id = length->operands[i].length;
        if (id > index || (id && lengths->items[id - 1].kind == LENGTH_FOUND))
            return "it can be derived only from earlier lengths that are known before a run";
    }
    return NULL;
}

bool lengths_check(const Lengths *lengths, int index, Error *error)
{
    const char *fault = find_fault(lengths, index);
    if (fault)
        error_set(error, ERROR_INPUT, "%s", fault);
    return !fault || error_blame(error, "length", lengths->items[index].name);
}

/* Saturates, far outside every range. */
static int64_t derive(const Length *length, const int64_t *values)
{
    int64_t numbers[LENGTH_OPERANDS], result;
    for (int i = 0; i < LENGTH_OPERANDS; i++) {
        LengthOperand operand = length->operands[i];
        numbers[i] = operand.length ? values[operand.length - 1] : operand.number;
    }
    bool overflows = __builtin_mul_overflow(numbers[0], numbers[1], &result) ||
                     __builtin_add_overflow(result, numbers[2], &result);
    return overflows ? INT64_MAX : result;
}

/* Returns the first that is out of its range, or -1. */
static int derive_all(const Lengths *lengths, int64_t *values)
{
    for (int i = 0; i < lengths->count; i++) {
        const Length *length = &lengths->items[i];
        if (length->kind != LENGTH_GIVEN)
            values[i] = length->kind == LENGTH_FOUND ? length->most : derive(length, values);
        if (values[i] < length->least || values[i] > length->most)
            return i;
    }
    return -1;
}

bool lengths_derive(const Lengths *lengths, int64_t *values, Error *error)
{
    int culprit = derive_all(lengths, values);
    if (culprit < 0)
        return true;
    const Length *length = &lengths->items[culprit];
    error_set(error, ERROR_INPUT,
              "it is %" PRId64 ", but the program was compiled for %" PRId64 "..%" PRId64,
              values[culprit], length->least, length->most);
    return error_blame(error, "length", length->name);
}

static void raise_length(const Lengths *lengths, int64_t *values, int index)
{
    int64_t low = values[index], high = lengths->items[index].most;
    while (low < high) {
        values[index] = high - (high - low) / 2;
        if (derive_all(lengths, values) < 0)
            low = values[index];
        else
            high = values[index] - 1;
    }
    values[index] = low;
}

bool lengths_complete(const Lengths *lengths, int64_t *values, Error *error)
{
    bool is_open[LENGTHS_MAX];
    for (int i = 0; i < lengths->count; i++) {
        is_open[i] = lengths->items[i].kind == LENGTH_GIVEN && values[i] == LENGTH_UNBOUND;
        values[i] = is_open[i] ? lengths->items[i].most : values[i];
    }
    if (derive_all(lengths, values) < 0)
        return true;
    for (int i = 0; i < lengths->count; i++)
        values[i] = is_open[i] ? lengths->items[i].least : values[i];
    for (int i = 0; i < lengths->count; i++) {
        if (is_open[i])
            raise_length(lengths, values, i);
    }
    return lengths_derive(lengths, values, error);
}

/* Text. */

static const char *const operators[LENGTH_OPERANDS] = {"=", "*", "+"};

void length_print(Text *text, const Lengths *lengths, int index)
{
    const Length *length = &lengths->items[index];
    text_quote(text, length->name);
    text_format(text, " from %" PRId64 " to %" PRId64, length->least, length->most);
    text_add(text, length->kind == LENGTH_FOUND ? " found" : "");
    for (int i = 0; i < LENGTH_OPERANDS && length->kind == LENGTH_DERIVED; i++) {
        text_format(text, " %s ", operators[i]);
        if (length->operands[i].length)
            text_quote(text, lengths->items[length->operands[i].length - 1].name);
        else
            text_format(text, "%" PRId64, length->operands[i].number);
    }
}

static LengthOperand parse_operand(Lexer *lexer, Arena *arena, const Lengths *lengths)
{
    Token token = lexer->token;
    if (token.kind != TOKEN_STRING)
        return (LengthOperand){.number = lexer_integer(lexer)};
    LengthId id = lengths_find(lengths, lexer_string(lexer, arena));
    if (!id)
        lexer_fail_at(lexer, token, "no such length is declared");
    return (LengthOperand){id};
}

void length_parse(Lexer *lexer, Arena *arena, Lengths *lengths)
{
    Length *length = &lengths->items[lengths->count - 1];
    Token start = lexer->token;
    lexer_expect(lexer, "from");
    length->least = lexer_integer(lexer);
    lexer_expect(lexer, "to");
    length->most = lexer_integer(lexer);
    length->kind = lexer_accept(lexer, "found")           ? LENGTH_FOUND
                   : token_is(lexer->token, operators[0]) ? LENGTH_DERIVED
                                                          : LENGTH_GIVEN;
    for (int i = 0; i < LENGTH_OPERANDS && length->kind == LENGTH_DERIVED; i++) {
        lexer_expect(lexer, operators[i]);
        length->operands[i] = parse_operand(lexer, arena, lengths);
    }
    const char *fault = find_fault(lengths, lengths->count - 1);
    if (fault)
        lexer_fail_at(lexer, start, "%s", fault);
}

/* Padded tensors. */

Shape lengths_shape(const Shape *room, const LengthId *ids, const int64_t *values)
{
    Shape shape = *room;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = ids[d] ? values[ids[d] - 1] : shape.dims[d];
    return shape;
}

Shape lengths_runs(const Shape *shape, const Shape *room)
{
    Shape runs = *shape;
    while (runs.rank > 0 && shape->dims[runs.rank - 1] == room->dims[runs.rank - 1])
        runs.rank--;
    runs.rank -= runs.rank > 0;
    return runs;
}

static void copy_corner(const Tensor *dense, char *padded, const Shape *room, bool spreads)
{
    if (!shape_elements(&dense->shape))
        return;
    Shape runs = lengths_runs(&dense->shape, room);
    size_t bytes = (size_t)(tensor_bytes(dense) / shape_elements(&runs));
    int64_t index[MAX_RANK] = {0}, strides[MAX_RANK];
    shape_strides(room, strides);
    char *next = dense->data;
    do {
        char *run = padded + strided_offset(strides, runs.rank, index) * dtype_size(dense->dtype);
        memmove(spreads ? run : next, spreads ? next : run, bytes);
        next += bytes;
    } while (shape_next(&runs, runs.rank, index));
}

void lengths_spread(void *padded, const Shape *room, const Tensor *dense)
{
    copy_corner(dense, padded, room, true);
}

void lengths_collect(const Tensor *dense, const void *padded, const Shape *room)
{
    copy_corner(dense, (char *)padded, room, false);
}

bool lengths_make_dense(Tensor *tensor, const Shape *room, Arena *arena)
{
    Shape runs = lengths_runs(&tensor->shape, room);
    if (shape_elements(&runs) == 1)
        return true;
    const void *padded = tensor->data;
    if ((tensor->data = arena_alloc(arena, (size_t)tensor_bytes(tensor), 1)))
        lengths_collect(tensor, padded, room);
    return tensor->data != NULL;
}
