/* Prints whole programs as assembly. Nothing is left to a default or to a shipped description, so
 * the text means the same to every later Kiln. A backward branch makes a loop, whose body is
 * indented, as a region is. */
#include <inttypes.h>

#include "support/chip_group_text.h"
#include "targets/assembly.h"

enum { INDENT = 4, MAX_LOOP_DEPTH = 8, MNEMONIC_COLUMNS = 14, LINE_COLUMNS = 100 };

static void print_quoted_line(Text *text, const char *directive, const char *string)
{
    text_format(text, "%s ", directive);
    text_quote(text, string);
    text_add(text, "\n");
}

static void print_target(Text *text, const Target *target)
{
    text_add(text, ".target\n");
    TargetAttribute attribute;
    for (int i = 0; target_attribute(target, i, &attribute); i++) {
        if (attribute.key && attribute.word == attribute.key)
            continue; /* the brackets of the other settings give it */
        Text setting = {0};
        text_format(&setting, "%s=", attribute.path);
        target_print_value(&setting, &attribute);
        print_quoted_line(text, ".set", text_string(&setting));
        text->failed |= setting.failed;
        text_free(&setting);
    }
}

static void print_tensor(Text *text, const char *directive, const ProgramEntry *entry,
                         const ProgramTensor *tensor)
{
    text_format(text, "%-7s ", directive);
    text_quote(text, tensor->name);
    text_format(text, " %s[", dtype_name(tensor->dtype));
    for (int d = 0; d < tensor->shape.rank; d++) {
        text_add(text, d ? ", " : "");
        if (tensor->lengths[d]) {
            text_quote(text, entry->lengths.items[tensor->lengths[d] - 1].name);
            text_add(text, " <= ");
        }
        text_format(text, "%" PRId64, tensor->shape.dims[d]);
    }
    if (tensor->address == PROGRAM_IN_PLACE)
        text_add(text, "] at state");
    else
        text_format(text, "] at %" PRId64, tensor->address);
    group_print_split(text, tensor->split);
    real_scale_print(text, tensor->by);
    watch_print_allowed(text, tensor->allows);
    text_add(text, "\n");
}

static void print_entry(Text *text, const ProgramEntry *entry)
{
    text_add(text, "\n.entry  ");
    text_quote(text, entry->name);
    text_format(text, " at .L%d\n", entry->start);
    if (entry->cores > 1)
        text_format(text, ".cores  %d\n", entry->cores);
    for (int i = 0; i < entry->lengths.count; i++) {
        text_add(text, ".length ");
        length_print(text, &entry->lengths, i);
        if (entry->lengths.items[i].kind == LENGTH_FOUND)
            text_format(text, " at %" PRId64, entry->lengths.items[i].address);
        text_format(text, " // in r%d\n", ISA_REGISTER_FIRST_LENGTH + i);
    }
    for (int i = 0; i < entry->inputs.count; i++)
        print_tensor(text, ".input", entry, &entry->inputs.items[i]);
    for (int i = 0; i < entry->outputs.count; i++)
        print_tensor(text, ".output", entry, &entry->outputs.items[i]);
    for (int i = 0; i < entry->states.count; i++) {
        text_format(text, ".keep   %" PRId64, entry->states.items[i].address);
        for (int s = 0; s < PROGRAM_STATE_SPLITS; s++)
            split_print(text, entry->states.items[i].splits[s]);
        print_tensor(text, "", entry, &entry->states.items[i].before);
        print_tensor(text, "  then", entry, &entry->states.items[i].after);
    }
}

static void print_value(Text *text, const ProgramValue *value)
{
    text_add(text, ".value  ");
    text_quote(text, value->name);
    text_add(text, " of ");
    text_quote(text, value->node);
    if (*value->why_lost) {
        text_add(text, " lost ");
        text_quote(text, value->why_lost);
    }
    text_add(text, "\n");
}

static void print_kernel(Text *text, const ProgramKernel *kernel)
{
    size_t line_start = text->length;
    text_add(text, ".kernel ");
    text_quote(text, kernel->name);
    for (int i = 0; i < kernel->nodes.count; i++) {
        text_add(text, i ? "," : " nodes");
        if (text->length - line_start + strlen(kernel->nodes.items[i]) + 4 > LINE_COLUMNS) {
            line_start = text->length + 1;
            text_add(text, "\n       ");
        }
        text_add(text, " ");
        text_quote(text, kernel->nodes.items[i]);
    }
    text_add(text, "\n");
}

/* What the layout needs to know about the place before an instruction. */
typedef struct {
    bool has_label;
    int loop_end; /* just past the last branch back to here, or 0 */
    int loops_ending;
} Place;

static void find_places(const Program *program, Place *places)
{
    for (int i = 0; i < program->entries.count; i++)
        places[program->entries.items[i].start].has_label = true;
    for (int i = 0; i < program->code.count; i++) {
        const IsaInstruction *instruction = &program->code.items[i];
        for (int j = 0; j < instruction->operand_count; j++) {
            if (instruction->opcode->fields[j].kind != OPERAND_LABEL)
                continue;
            int64_t target = instruction->operands[j].value.number;
            places[target].has_label = true;
            if (target <= i)
                places[target].loop_end = i + 1;
        }
    }
    for (int i = 0; i < program->code.count; i++)
        if (places[i].loop_end)
            places[places[i].loop_end].loops_ending++;
}

static void print_task_marks(Text *text, const ProgramTasks *tasks, int instruction)
{
    if (tasks->count && tasks->start == instruction)
        text_format(text, ".tasks %" PRId64 " staging %" PRId64 ", %" PRId64 "\n", tasks->count,
                    tasks->staging_bytes[SPACE_SCRATCHPAD],
                    tasks->staging_bytes[SPACE_ACCUMULATOR]);
    if (tasks->count && tasks->end == instruction)
        text_add(text, ".endtasks\n");
}

/* Ends and starts the kernels that do so before an instruction. `*next` is the first kernel that
 * has not been ended. */
static void print_kernel_marks(Text *text, const Program *program, int instruction,
                               const AssemblyComments *comments, int *next)
{
    for (; *next < program->kernels.count; ++*next) {
        const ProgramKernel *kernel = &program->kernels.items[*next];
        if (kernel->start == instruction) {
            text_add(text, "\n");
            if (comments)
                comments->kernel(comments->context, text, *next);
            print_kernel(text, kernel);
        }
        if (kernel->start == instruction && kernel->useful.whole)
            text_format(text, ".useful %" PRId64 ", %" PRId64 "\n", kernel->useful.part,
                        kernel->useful.whole);
        print_task_marks(text, &kernel->tasks, instruction);
        if (kernel->end > instruction)
            return;
        if (*next + 1 == program->kernels.count || kernel[1].start > instruction)
            text_add(text, ".end\n");
    }
}

/* `*next` is the first watch that has not been printed. */
static void print_watch(Text *text, const Program *program, int instruction, int indent, int *next)
{
    if (*next == program->watches.count || program->watches.items[*next].start != instruction)
        return;
    const ProgramWatch *item = &program->watches.items[(*next)++];
    text_format(text, "%*s.watch %d", indent, "", item->end - item->start);
    watch_print(text, item->watch);
    text_add(text, "\n");
}

static void print_code(Text *text, const Program *program, const Place *places,
                       const AssemblyComments *comments)
{
    int kernel = 0, watch = 0, depth = 0;
    for (int i = 0; i < program->code.count; i++) {
        const IsaInstruction *instruction = &program->code.items[i];
        print_kernel_marks(text, program, i, comments, &kernel);
        depth -= places[i].loops_ending;
        int outer = INDENT * (int)min_i64(depth, MAX_LOOP_DEPTH);
        if (places[i].has_label)
            text_format(text, "%*s.L%d:\n", outer + (places[i].loop_end ? INDENT : 0), "", i);
        depth += places[i].loop_end != 0;
        IsaNesting nesting = instruction->opcode->nesting;
        int level = depth - (nesting == NESTING_DIVIDES || nesting == NESTING_CLOSES);
        depth += isa_depth_change(instruction->opcode);
        int indent = INDENT * (1 + (int)min_i64(level, MAX_LOOP_DEPTH));
        print_watch(text, program, i, indent, &watch);
        text_format(text, "%*s", indent, "");
        isa_print(text, isa_of_target(&program->target), instruction, MNEMONIC_COLUMNS);
        if (comments)
            comments->instruction(comments->context, text, i);
        text_add(text, "\n");
    }
    print_kernel_marks(text, program, program->code.count, comments, &kernel);
}

bool assembly_print_code(Text *text, const Program *program, const AssemblyComments *comments,
                         Error *error)
{
    Arena arena = {0};
    Place *places = ARENA_NEW(&arena, Place, program->code.count + 1);
    if (!places)
        return error_no_memory(error);
    find_places(program, places);
    print_code(text, program, places, comments);
    arena_free(&arena);
    return true;
}

static void print_tiles(Text *text, const ProgramKernel *kernel, int index)
{
    text_format(text, "\n.tiles %d", index);
    for (int held = 0; held < HELD_COUNT; held++)
        text_format(text, "%s %" PRId64, held ? "," : " holds", kernel->held_bytes[held]);
    Text line = {0};
    for (const char *at = kernel->tiles; *at; at += line.length, at += *at == '\n') {
        line.length = 0;
        text_append(&line, at, strcspn(at, "\n"));
        if ((text->failed |= line.failed))
            break;
        text_add(text, "\n    ");
        text_quote(text, line.length ? text_string(&line) : "");
    }
    text_free(&line);
    text_add(text, "\n");
}

static void print_for_reports(Text *text, const Program *program)
{
    if (!provenance_is_empty(&program->model)) {
        text_add(text, "\n.model ");
        provenance_print(text, &program->model);
    }
    for (int k = 0; k < program->kernels.count; k++) {
        if (program->kernels.items[k].tiles)
            print_tiles(text, &program->kernels.items[k], k);
    }
}

typedef struct {
    Text *text;
    size_t offset, size;
} HexPrinter;

static bool write_hex(void *context, const void *bytes, size_t size, Error *error)
{
    enum { LINE_BYTES = 32, GROUP_BYTES = 4 };
    (void)error;
    HexPrinter *printer = context;
    for (size_t i = 0; i < size; i++) {
        size_t column = printer->offset++ % LINE_BYTES;
        const char *lead = column == 0 ? ".hex \"" : column % GROUP_BYTES == 0 ? " " : "";
        text_format(printer->text, "%s%02x", lead, ((const uint8_t *)bytes)[i]);
        if (column + 1 == LINE_BYTES || printer->offset == printer->size)
            text_format(printer->text, "\" // %zu\n", printer->offset - column - 1);
    }
    return true;
}

static bool write_side_file(Text *text, const Program *program, const AssemblySideFile *side_file,
                            Error *error)
{
    const char *leaf = file_leaf(side_file->path);
    print_quoted_line(text, ".incbin", side_file->name ? side_file->name : leaf);
    OutputFile file;
    if (!output_open(&file, side_file->path, error))
        return false;
    Sink sink = output_sink(&file);
    program_write_constants(program, &sink, error);
    return output_finish(&file, error);
}

static bool print_constants(Text *text, const Program *program, const AssemblySideFile *side_file,
                            Error *error)
{
    int64_t size = program->constants.size_bytes;
    text_add(text, size ? "\n" : "");
    if (program_lacks_constants(program)) {
        text_format(text, ".absent %" PRId64 " // bytes of constants\n", size);
        return true;
    }
    if (size > ASSEMBLY_MAX_INLINE_BYTES && !side_file) {
        text_format(text, ".omitted %" PRId64 " // bytes of constants are left out\n", size);
        return true;
    }
    if (!program_check_constants(program, error))
        return false;
    if (size > ASSEMBLY_MAX_INLINE_BYTES)
        return write_side_file(text, program, side_file, error);
    HexPrinter printer = {text, 0, (size_t)size};
    return program_write_constants(program, &(Sink){write_hex, &printer}, error);
}

bool assembly_print(Text *text, const Program *program, const AssemblySideFile *side_file,
                    Error *error)
{
    return assembly_print_commented(text, program, side_file, NULL, error);
}

bool assembly_print_commented(Text *text, const Program *program, const AssemblySideFile *side_file,
                              const AssemblyComments *comments, Error *error)
{
    print_target(text, &program->target);
    text_add(text, "\n");
    for (int i = 0; i < program->notes.count; i++)
        print_quoted_line(text, ".note", program->notes.items[i]);
    text_format(text, ".dram %" PRId64 "\n.state %" PRId64 "\n", program->dram_bytes,
                program->state_bytes);
    if (program->sram_bytes)
        text_format(text, ".sram %" PRId64 "\n", program->sram_bytes);
    if (program->chips > 1) {
        text_format(text, ".chips %d", program->chips);
        group_print_split(text, program->images);
        text_add(text, program->stages.size ? " stages" : "");
        group_print_split(text, program->stages);
        text_add(text, "\n");
    }
    for (int i = 0; i < program->entries.count; i++)
        print_entry(text, &program->entries.items[i]);
    for (int i = 0; i < program->values.count; i++)
        print_value(text, &program->values.items[i]);
    if (!program_kernel_at(program, 0))
        text_add(text, "\n");
    if (!assembly_print_code(text, program, comments, error))
        return false;
    if (side_file)
        print_for_reports(text, program);
    return print_constants(text, program, side_file, error) &&
           (!text->failed || error_no_memory(error));
}
