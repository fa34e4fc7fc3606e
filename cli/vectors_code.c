/* code.hex, whose comments make it a listing too, and starts.hex. */
#include <inttypes.h>

#include "cli/vectors.h"
#include "targets/encoding.h"

static void print_kernel(Text *text, const ProgramKernel *kernel)
{
    text_add(text, "\n// kernel ");
    vectors_quote(text, kernel->name);
    for (int i = 0; i < kernel->nodes.count; i++) {
        text_add(text, i ? ", " : " of nodes ");
        vectors_quote(text, kernel->nodes.items[i]);
    }
    text_add(text, "\n");
}

/* Returns how many there are. */
static int64_t print_words(Text *text, const Program *program, int instruction)
{
    Text bytes = {0};
    isa_encode(&bytes, &(IsaCode){&program->code.items[instruction], 1});
    int64_t count = (int64_t)(bytes.length / sizeof(uint32_t));
    for (int64_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, bytes.data + i * (int64_t)sizeof word, sizeof word);
        text_format(text, "%08" PRIx32 "%c", word, i + 1 < count ? ' ' : '\n');
    }
    text->failed |= bytes.failed;
    text_free(&bytes);
    return count;
}

static int64_t print_instruction(Text *text, const Program *program, int instruction)
{
    const ProgramKernel *kernel = program_kernel_at(program, instruction);
    if (kernel && kernel->start == instruction)
        print_kernel(text, kernel);
    text_format(text, "// %08x .L%d: ", (unsigned)instruction, instruction);
    program_print_instruction(text, program, instruction);
    text_add(text, "\n");
    return print_words(text, program, instruction);
}

bool vectors_write_code(Vectors *vectors)
{
    Error *error = &vectors->call->error;
    Text code = {0}, starts = {0};
    for (int i = 0; i < vectors->program->code.count; i++) {
        text_format(&starts, "%08" PRIx64 "\n", (uint64_t)vectors->code_words);
        vectors->code_words += print_instruction(&code, vectors->program, i);
    }
    bool ok = vectors_put_text(vectors, VECTORS_CODE, &code, error) &&
              vectors_put_text(vectors, VECTORS_STARTS, &starts, error);
    text_free(&starts);
    return ok;
}
