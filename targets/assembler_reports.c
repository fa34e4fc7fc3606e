/* The directives for what only reports read. */
#include "targets/assembler.h"

/* .model { ... } */
void assembler_model(Assembler *assembler)
{
    Program *program = assembler->program;
    provenance_parse(&assembler->lexer, &program->arena, &program->model);
}

/* .tiles KERNEL holds DRAM, SRAM, SPAD, ACC "TEXT"... */
void assembler_tiles(Assembler *assembler)
{
    Program *program = assembler->program;
    Lexer *lexer = &assembler->lexer;
    Token token = lexer->token;
    int64_t index = assembler_count(assembler, INT32_MAX, "a kernel's number");
    if (index >= program->kernels.count) {
        lexer_fail_at(lexer, token, "no .kernel of that number, from 0, comes before this");
        return;
    }
    ProgramKernel *kernel = &program->kernels.items[index];
    for (int held = 0; held < HELD_COUNT; held++) {
        lexer_expect(lexer, held ? "," : "holds");
        kernel->held_bytes[held] = assembler_count(assembler, PROGRAM_MOST_HELD_BYTES, "a size");
    }
    Text text = {0};
    while (lexer->token.kind == TOKEN_STRING)
        text_format(&text, "%s\n", lexer_string(lexer, &assembler->arena));
    if (!(kernel->tiles = text_keep(&text, &program->arena)))
        lexer_no_memory(lexer);
}
