/* Assembles the constants. They are kept as a list of pieces and produced on demand, so neither a
 * large side file nor a long run of zeros is ever copied into memory on the way to a program file.
 */
#include <stdlib.h>

#include "targets/assembler.h"

/* Bytes from the text, then a file's, then zeros. */
typedef struct {
    Text bytes;
    MappedFile file;
    size_t zeros;
} Piece;

/* It lives in the program's arena. */
typedef ARRAY(Piece) Pieces;

static bool produce(void *context, const Sink *sink, Error *error)
{
    const Pieces *pieces = context;
    for (int i = 0; i < pieces->count; i++) {
        const Piece *piece = &pieces->items[i];
        if (!sink_write(sink, piece->bytes.data, piece->bytes.length, error) ||
            !sink_write(sink, piece->file.data, piece->file.size, error) ||
            !sink_write_zeros(sink, piece->zeros, error))
            return false;
    }
    return true;
}

static void release(void *context)
{
    Pieces *pieces = context;
    for (int i = 0; i < pieces->count; i++) {
        text_free(&pieces->items[i].bytes);
        file_unmap(&pieces->items[i].file);
    }
}

/* The last piece, with neither a file nor zeros yet; NULL after a failure. */
static Piece *open_piece(Assembler *assembler)
{
    Program *program = assembler->program;
    Pieces *pieces = program->constants.context;
    if (!pieces && (pieces = ARENA_NEW(&program->arena, Pieces, 1)))
        program->constants =
            (ProgramConstants){.produce = produce, .release = release, .context = pieces};
    const Piece *last = pieces && pieces->count ? &pieces->items[pieces->count - 1] : NULL;
    bool is_open = last && !last->file.data && !last->zeros;
    if (!is_open && !(pieces && ARRAY_PUSH(&program->arena, pieces, (Piece){0})))
        lexer_no_memory(&assembler->lexer);
    return error_failed(assembler->error) ? NULL : &pieces->items[pieces->count - 1];
}

static void grow(Assembler *assembler, Token token, size_t size)
{
    Program *program = assembler->program;
    if (size > (size_t)(target_off_chip_bytes(&program->target) - program->constants.size_bytes))
        lexer_fail_at(&assembler->lexer, token, "the constants are larger than dram.size");
    else
        program->constants.size_bytes += (int64_t)size;
}

static void append_bytes(Assembler *assembler, Token token, const void *bytes, size_t size)
{
    Piece *piece = open_piece(assembler);
    if (!piece)
        return;
    text_append(&piece->bytes, bytes, size);
    if (piece->bytes.failed)
        lexer_no_memory(&assembler->lexer);
    grow(assembler, token, size);
}

static void append_zeros(Assembler *assembler, Token token, int64_t count)
{
    Piece *piece = open_piece(assembler);
    if (!piece)
        return;
    piece->zeros = (size_t)count;
    grow(assembler, token, piece->zeros);
}

void assembler_data(Assembler *assembler)
{
    Lexer *lexer = &assembler->lexer;
    DType dtype = lexer_dtype(lexer);
    do {
        Token token = lexer->token;
        Scalar value = lexer_scalar(lexer, dtype);
        append_bytes(assembler, token, &value.bits, (size_t)dtype_size(dtype));
    } while (lexer_accept(lexer, ","));
}

void assembler_hex(Assembler *assembler)
{
    Token token = assembler->lexer.token;
    const char *at = lexer_string(&assembler->lexer, &assembler->arena);
    for (; *(at += strspn(at, " ")); at += 2) {
        const char pair[] = {at[0], at[1], '\0'};
        if (strspn(pair, "0123456789abcdefABCDEF") != 2) {
            lexer_fail_at(&assembler->lexer, token, "expected pairs of hexadecimal digits");
            return;
        }
        uint8_t byte = (uint8_t)strtol(pair, NULL, 16);
        append_bytes(assembler, token, &byte, 1);
    }
}

void assembler_zero(Assembler *assembler)
{
    Token token = assembler->lexer.token;
    append_zeros(assembler, token, assembler_count(assembler, INT64_MAX, "the number of bytes"));
}

void assembler_align(Assembler *assembler)
{
    Token token = assembler->lexer.token;
    int64_t alignment = max_i64(1, assembler_count(assembler, INT32_MAX, "the alignment"));
    int64_t size = assembler->program->constants.size_bytes;
    append_zeros(assembler, token, round_up(size, alignment) - size);
}

void assembler_incbin(Assembler *assembler)
{
    Lexer *lexer = &assembler->lexer;
    Token token = lexer->token;
    const char *name = lexer_string(lexer, &assembler->arena);
    Piece *piece = open_piece(assembler);
    if (!piece)
        return;
    char *path = file_beside(lexer->name, name);
    if (!path)
        lexer_no_memory(lexer);
    else if (file_map(&piece->file, path, assembler->error))
        grow(assembler, token, piece->file.size);
    else
        assembler_locate(assembler, token);
    free(path);
}
