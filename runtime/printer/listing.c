#include "runtime/printer/listing.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/printer/kit.h"
#include "runtime/printer/printer.h"
#include "support/minifloat.h"

enum { CUDA_MOST_THREADS = 1024 };

static bool check_cuda(const Program *program, Error *error)
{
    const Target *target = &program->target;
    if (target->cores.warp != CUDA_WARP)
        return error_set(error, ERROR_UNSUPPORTED,
                         "it is for warps of %" PRId64 " lanes, but CUDA's have %d; compile the "
                         "model with --set cores.warp=%d, or for another target",
                         target->cores.warp, CUDA_WARP, CUDA_WARP);
    for (int i = 0; i < program->code.count; i++) {
        const IsaInstruction *launch = &program->code.items[i];
        if (launch->opcode->number == SIMT_LAUNCH &&
            launch->operands[1].value.number > CUDA_MOST_THREADS)
            return error_set(
                error, ERROR_UNSUPPORTED,
                "it has a block of %" PRId64 " threads, but CUDA allows %d; compile the "
                "model with --set cores.threads=%d",
                launch->operands[1].value.number, CUDA_MOST_THREADS, CUDA_MOST_THREADS);
    }
    return true;
}

static bool check_program(const Program *program, Dialect dialect, Error *error)
{
    const char *name = dialect == DIALECT_CUDA ? "CUDA" : "OpenCL";
    if (program->target.family != FAMILY_SIMT)
        return error_set(error, ERROR_UNSUPPORTED,
                         "it is for a %s machine, but %s needs a program for a simt one; compile "
                         "the model with -t simt, or another target of that family",
                         target_family_name(program->target.family), name);
    bool has_links = false;
    for (int i = 0; i < program->code.count; i++)
        has_links |= isa_is_link(program->code.items[i].opcode->number);
    if (program->chips > 1 || has_links)
        return error_set(error, ERROR_UNSUPPORTED,
                         "it is for several chips, but its %s would run on one device; compile the "
                         "model without --chips",
                         name);
    return dialect != DIALECT_CUDA || check_cuda(program, error);
}

static const char *print_stream(Printer *p, const ProgramEntry *entry)
{
    const char *initial[ISA_REGISTER_COUNT] = {0};
    for (int r = 0; r < ISA_REGISTER_COUNT; r++)
        p->facts.uniforms[r].bounds = term_number(0).bounds;
    for (int i = 0; i < entry->lengths.count; i++) {
        const Length *length = &entry->lengths.items[i];
        p->facts.uniforms[ISA_REGISTER_FIRST_LENGTH + i].bounds =
            (Bounds){length->least, length->most};
        initial[ISA_REGISTER_FIRST_LENGTH + i] = SAY(p, "stream->lengths[%d]", i);
    }
    p->w.depth = 1;
    control_print(p, entry->start);
    Writer w = {.depth = 1};
    facts_declare(&p->facts, &w, initial);
    text_add(&w.text, text_string(&p->w.text));
    const char *body = p->w.text.failed ? NULL : text_keep(&w.text, &p->listing->arena);
    writer_free(&w);
    writer_free(&p->w);
    return body;
}

bool listing_print(Listing *listing, const Program *program, Dialect dialect, Error *error)
{
    *listing = (Listing){.dialect = dialect, .warp = (int)program->target.cores.warp};
    SimtCode *code =
        check_program(program, dialect, error) ? simt_code_create(program, error) : NULL;
    if (!code)
        return false;
    Printer *p = malloc(sizeof *p);
    bool ok = p != NULL;
    for (int i = 0; i < program->entries.count && ok; i++) {
        *p = (Printer){.listing = listing, .code = code, .entry = i};
        const char *body = print_stream(p, &program->entries.items[i]);
        ok = body && ARRAY_PUSH(&listing->arena, &listing->streams, body);
    }
    listing->features |= listing->uses[DTYPE_F64] ? DEVICE_DOUBLES : 0;
    free(p);
    simt_code_destroy(code);
    return ok || error_no_memory(error);
}

void listing_free(Listing *listing)
{
    arena_free(&listing->arena);
}

static void print_minifloats(Text *text, const Listing *listing)
{
    for (int dtype = 0; dtype < DTYPE_LIMIT; dtype++) {
        const MinifloatFormat *f = &minifloat_formats[dtype];
        if (listing->uses[dtype] && dtype_is_minifloat((DType)dtype))
            text_format(text, "MINIFLOAT(%s, %d, %d, %#x, %#x, %#x, %#x)\n",
                        dtype_name((DType)dtype), f->fraction_bits, f->bias, f->sign, f->largest,
                        f->overflow, f->nan);
    }
}

void listing_print_kernels(Text *text, const Listing *listing, int first, int end)
{
    text_add(text, "// Kernels that Kiln printed from a program, one for each launch.\n");
    if (listing->dialect == DIALECT_CUDA)
        text_add(text, "#include \"dialect.cuh\"\n");
    else
        text_format(text, "#define WARP %d\n\n%s\n%s\n%s", listing->warp, kit_text("dialect.cl"),
                    kit_text("integers.h"), kit_text("lanes.h"));
    print_minifloats(text, listing);
    for (int i = first; i < end; i++)
        text_format(text, "\n%s", listing->kernels.items[i].code);
}
