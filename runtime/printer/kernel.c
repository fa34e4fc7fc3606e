/* Prints a launch: its body as a kernel, and a call in the stream. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/printer/printer.h"

/* CUDA allows no more blocks than this along y or z. */
enum { MOST_BLOCKS_ACROSS = 65535, MOST_NAME_CHARACTERS = 48 };

typedef struct {
    Printer *stream, *p;
    int launch;
    ListedKernel kernel;
    Term grid[SIMT_GRID_RANK];
    ARRAY(IsaValue) arguments;
    const char *parameters, *values; /* each with its comma */
} Job;

/* The end of a name tells most. Only letters and digits are kept, with single underscores. */
static const char *function_name(Printer *p, int number, const char *name)
{
    char word[MOST_NAME_CHARACTERS + 2] = "_";
    size_t length = strlen(name), count = 1;
    for (name += length - (size_t)min_i64((int64_t)length, MOST_NAME_CHARACTERS); *name; name++) {
        bool is_kept =
            is_digit(*name) || (*name >= 'a' && *name <= 'z') || (*name >= 'A' && *name <= 'Z');
        if (is_kept || word[count - 1] != '_')
            word[count++] = is_kept ? *name : '_';
    }
    return SAY(p, "kernel%d%.*s", number, (int)(count - (word[count - 1] == '_')), word);
}

static void add_argument(Job *job, const char *name, IsaValue value)
{
    Printer *p = job->p;
    const char *text = term_text(&p->w, facts_read(job->stream, value));
    job->parameters = SAY(p, "%s, i64 %s", job->parameters, name);
    job->values = SAY(p, "%s, %s", job->values, text);
    p->w.text.failed |= !ARRAY_PUSH(&p->listing->arena, &job->arguments, value);
}

/* A grid that may be too tall is launched as one row, whose blocks work out their places. */
static void find_blocks(Job *job)
{
    Printer *p = job->p;
    Writer *w = &p->w;
    const IsaOperand *grid = printer_instruction(p, job->launch)->operands;
    for (int d = 0; d < SIMT_GRID_RANK; d++) {
        job->grid[d] = d < grid->count ? facts_read(job->stream, grid->items[d]) : term_number(1);
        job->kernel.device.is_flat |= d && job->grid[d].bounds.most > MOST_BLOCKS_ACROSS;
        p->block[d] = term_below(SAY(p, "BLOCK_%c", 'X' + d),
                                 min_i64(max_i64(job->grid[d].bounds.most, 1), INT32_MAX));
    }
    Term rest = term_below("BLOCK_X", INT32_MAX);
    for (int d = 0; d < SIMT_GRID_RANK && job->kernel.device.is_flat; d++) {
        Term size = job->grid[d];
        if (!term_is_number(size)) {
            size = term_variable(SAY(p, "size%d", d), (Bounds){1, p->block[d].bounds.most + 2});
            add_argument(job, size.text, grid->items[d]);
        }
        p->block[d] = term_rem(w, rest, size);
        rest = term_div(w, rest, size);
    }
}

static void print_body(Job *job)
{
    Printer *p = job->p;
    Writer *w = &p->w;
    for (int r = 0; r < ISA_REGISTER_COUNT; r++)
        p->facts.uniforms[r].bounds = job->stream->facts.uniforms[r].bounds;
    facts_forget_lanes(p, (IsaLanes){0, ISA_LANE_REGISTER_COUNT});
    p->has_checks = printer_region_holds(p, job->launch, SIMT_CHECK);
    p->is_tiled = layouts_may_tile(p, job->launch);
    w->depth = 1;
    p->thread = term_let(w, "thread", term_below("(int)THREAD", p->needs.threads));
    p->lane = term_let(w, "lane", term_digit(w, p->thread, 1, p->listing->warp));
    writer_declare(w, "v",
                   SAY(p, "REGISTER Word v[%" PRId64 "] = {{0}};", max_i64(p->needs.registers, 1)));
    for (int i = 0; i < ISA_PREDICATE_COUNT; i++)
        writer_declare(w, SAY(p, "p%d", i), SAY(p, "REGISTER int p%d = 0;", i));
    if (p->has_checks)
        LINE(p, "bool failed = false;");
    control_print(p, job->launch + 1);
    writer_drop_unused(w);
}

static void print_comment(Writer *w, const ProgramKernel *kernel)
{
    for (int i = 0; kernel && i < kernel->nodes.count; i++)
        writer_line(w, "// %s", writer_quote(w, kernel->nodes.items[i]));
}

/* A register that the kernel takes over from the stream is a parameter, unless its value is known.
 */
static const char *print_function(Job *job, const ProgramKernel *kernel)
{
    Printer *p = job->p;
    const char *initial[ISA_REGISTER_COUNT] = {0};
    for (int r = 0; r < ISA_REGISTER_COUNT; r++) {
        if (!p->facts.uniforms[r].needs_initial)
            continue;
        Term value = term_variable(SAY(p, "stream_r%d", r), job->stream->facts.uniforms[r].bounds);
        initial[r] = term_text(&p->w, value);
        if (!term_is_number(value))
            add_argument(job, initial[r], (IsaValue){r, true});
    }
    Writer w = {0};
    print_comment(&w, kernel);
    writer_line(&w, "KERNEL(%" PRId64 ") %s(MEMORIES%s)", p->needs.threads,
                job->kernel.device.function_name, job->parameters);
    writer_open_block(&w);
    writer_line(&w, "START(%" PRId64 ", %" PRId64 ");", p->needs.shared_bytes,
                job->kernel.device.exchange_threads);
    facts_declare(&p->facts, &w, initial);
    text_add(&w.text, text_string(&p->w.text));
    writer_line(&w, "FINISH(%d);", job->launch);
    writer_close(&w, 0);
    const char *code = p->w.text.failed ? NULL : text_keep(&w.text, &p->listing->arena);
    writer_free(&w);
    return code;
}

static bool print_kernel(Job *job)
{
    Printer *p = job->p;
    Listing *listing = p->listing;
    const ProgramKernel *kernel = program_kernel_at(p->code->program, job->launch);
    DeviceKernel *device = &job->kernel.device;
    device->name = kernel ? kernel->name : "";
    device->function_name =
        arena_string(&listing->arena, function_name(p, listing->kernels.count, device->name));
    if (!device->function_name)
        return false;
    find_blocks(job);
    print_body(job);
    device->instruction = job->launch;
    device->threads = p->needs.threads;
    device->shared_bytes = round_up(p->needs.shared_bytes, SIMT_MAX_ACCESS_BYTES);
    device->exchange_threads = p->has_exchanges ? round_up(p->needs.threads, listing->warp) : 0;
    job->kernel.code = print_function(job, kernel);
    job->kernel.arguments = job->arguments.items;
    device->argument_count = job->arguments.count;
    return job->kernel.code && ARRAY_PUSH(&listing->arena, &listing->kernels, job->kernel);
}

void kernel_print(Printer *stream, int launch)
{
    Printer *p = malloc(sizeof *p);
    if (!p) {
        stream->w.text.failed = true;
        return;
    }
    *p = (Printer){.listing = stream->listing,
                   .code = stream->code,
                   .is_kernel = true,
                   .needs = simt_launch_needs(printer_instruction(stream, launch))};
    Job job = {stream, p, launch, {.entry = stream->entry}, .parameters = "", .values = ""};
    Writer *w = &stream->w;
    if (print_kernel(&job))
        writer_line(w, "LAUNCH(%d, %s, %s, %s%s); // %s", p->listing->kernels.count - 1,
                    term_text(w, job.grid[0]), term_text(w, job.grid[1]), term_text(w, job.grid[2]),
                    job.values, job.kernel.device.function_name);
    else
        w->text.failed = true;
    writer_free(&p->w);
    free(p);
}
