/* Prints program.c: what kit/program.h declares. */
#include <inttypes.h>

#include "runtime/kit/model.h"
#include "runtime/printer/printer.h"

_Static_assert((int)MODEL_MAX_RANK == (int)MAX_RANK && (int)MODEL_MAX_LENGTHS == (int)LENGTHS_MAX &&
                   DEVICE_MOST_ARGUMENTS >= ISA_REGISTER_COUNT + SIMT_GRID_RANK,
               "the kit has room for any program");

static const char *scale_of(Writer *w, RealScale by)
{
    Text digits = {0};
    scalar_print(&digits, scalar_from_double(DTYPE_F64, by.scale));
    const char *both = writer_say(w, "%s, %d", text_string(&digits), by.zero);
    w->text.failed |= digits.failed;
    text_free(&digits);
    return both;
}

static const char *port_of(Writer *w, const ProgramTensor *tensor)
{
    const char *dims = "", *lengths = "";
    for (int d = 0; d < tensor->shape.rank; d++) {
        dims = writer_say(w, "%s%s%" PRId64, dims, d ? ", " : "", tensor->shape.dims[d]);
        lengths = writer_say(w, "%s%s%d", lengths, d ? ", " : "", tensor->lengths[d]);
    }
    return writer_say(w, "{%s, \"%s\", %" PRId64 ", %d, {%s}, {%s}, %" PRId64 ", %s}",
                      writer_quote(w, tensor->name), dtype_name(tensor->dtype),
                      dtype_size(tensor->dtype), tensor->shape.rank, dims[0] ? dims : "0",
                      lengths[0] ? lengths : "0", tensor->address, scale_of(w, tensor->by));
}

/* Opens an array, and returns its count and name as a table that refers to it has them. */
static const char *open_array(Writer *w, const char *type, const char *name, int entry, int count)
{
    if (!count)
        return "0, NULL";
    writer_line(w, "static const %s %s%d[] = {", type, name, entry);
    w->depth++;
    return writer_say(w, "%d, %s%d", count, name, entry);
}

static void close_array(Writer *w)
{
    if (w->depth) {
        w->depth--;
        writer_line(w, "};");
    }
}

static const char *print_ports(Writer *w, const char *name, int entry, const ProgramTensor *ports,
                               int count)
{
    const char *array = open_array(w, "ModelPort", name, entry, count);
    for (int i = 0; i < count; i++)
        writer_line(w, "%s,", port_of(w, &ports[i]));
    close_array(w);
    return array;
}

static const char *print_states(Writer *w, int index, const ProgramEntry *entry)
{
    const char *array = open_array(w, "ProgramState", "states", index, entry->states.count);
    for (int i = 0; i < entry->states.count; i++) {
        const ProgramState *state = &entry->states.items[i];
        writer_line(w, "{%" PRId64 ", %s,", state->address, port_of(w, &state->before));
        writer_line(w, " %s},", port_of(w, &state->after));
    }
    close_array(w);
    return array;
}

static const char *print_lengths(Writer *w, int index, const Lengths *lengths)
{
    static const char *const kinds[] = {[LENGTH_GIVEN] = "LENGTH_GIVEN",
                                        [LENGTH_DERIVED] = "LENGTH_DERIVED",
                                        [LENGTH_FOUND] = "LENGTH_FOUND"};
    const char *array = open_array(w, "ProgramLength", "lengths", index, lengths->count);
    for (int i = 0; i < lengths->count; i++) {
        const Length *length = &lengths->items[i];
        const char *operands = "";
        for (int o = 0; o < LENGTH_OPERANDS; o++)
            operands =
                writer_say(w, "%s%s{%d, %s}", operands, o ? ", " : "", length->operands[o].length,
                           term_text(w, term_number(length->operands[o].number)));
        writer_line(w, "{%s, %s, %" PRId64 ", %" PRId64 ", {%s}, %" PRId64 "},",
                    writer_quote(w, length->name), kinds[length->kind], length->least, length->most,
                    operands, length->address);
    }
    close_array(w);
    return array;
}

/* Returns its row in the table of entries. */
static const char *print_entry(Writer *w, const Listing *listing, const ProgramEntry *entry,
                               int index)
{
    text_format(&w->text, "\n// The entry %s.\n", writer_quote(w, entry->name));
    const char *inputs = print_ports(w, "inputs", index, entry->inputs.items, entry->inputs.count);
    const char *outputs =
        print_ports(w, "outputs", index, entry->outputs.items, entry->outputs.count);
    const char *states = print_states(w, index, entry);
    const char *lengths = print_lengths(w, index, &entry->lengths);
    const char *body = listing->streams.items[index];
    text_format(&w->text, "\nstatic void stream%d(Stream *stream)\n{\n%s%s}\n", index,
                strstr(body, "LAUNCH(") ? "" : "    (void)stream;\n", body);
    return writer_say(w, "{{%s, %s, %s}, %s, %s, stream%d}", writer_quote(w, entry->name), inputs,
                      outputs, states, lengths, index);
}

static const char *print_kernels(Writer *w, const Listing *listing)
{
    bool is_linked = listing->dialect == DIALECT_CUDA;
    for (int i = 0; i < listing->kernels.count && is_linked; i++)
        writer_line(w, "void %s(void);", listing->kernels.items[i].device.function_name);
    const char *array = open_array(w, "DeviceKernel", "kernels", 0, listing->kernels.count);
    for (int i = 0; i < listing->kernels.count; i++) {
        const DeviceKernel *k = &listing->kernels.items[i].device;
        writer_line(w, "{%s, \"%s\", %s, %d, %" PRId64 ", %" PRId64 ", %" PRId64 ", %d, %s},",
                    writer_quote(w, k->name), k->function_name,
                    is_linked ? k->function_name : "NULL", k->instruction, k->threads,
                    k->shared_bytes, k->exchange_threads, k->argument_count,
                    k->is_flat ? "true" : "false");
    }
    close_array(w);
    return array;
}

void listing_print_program(Text *text, const Listing *listing, const Program *program,
                           uint64_t stamp)
{
    Writer writer = {0}, *w = &writer;
    text_add(&w->text, "// The signatures, kernels and streams that Kiln printed from a program.\n"
                       "#include \"program.h\"\n\n");
    const char *kernels = print_kernels(w, listing), *rows = "";
    for (int i = 0; i < program->entries.count; i++)
        rows = writer_say(w, "%s    %s,\n", rows,
                          print_entry(w, listing, &program->entries.items[i], i));
    text_format(&w->text, "\nconst ProgramEntry program_entries[] = {\n%s};\n", rows);
    writer_line(w, "const u64 program_stamp = 0x%" PRIx64 "u;", stamp);
    writer_line(w, "const int program_entry_count = %d;", program->entries.count);
    writer_line(w,
                "const DeviceProgram program_for_device = {%s, {%" PRId64 ", %" PRId64 ", %" PRId64
                "}, %uu, %s, false};",
                kernels, program->dram_bytes, program->constants.size_bytes, program->state_bytes,
                listing->features, listing->dialect == DIALECT_CUDA ? "NULL" : "program_source");
    text_append(text, w->text.data, w->text.length);
    text->failed |= w->text.failed;
    writer_free(w);
}
