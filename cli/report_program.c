/* What a program holds and needs: its entries, its code and its memory. */
#include <inttypes.h>

#include "cli/report.h"
#include "targets/program_chips.h"

/* Names the lengths of a port's axes, if it has any. */
static void report_axes(Text *text, json_t *object, const ProgramEntry *entry,
                        const ProgramTensor *port)
{
    if (!memcmp(port->lengths, (LengthId[MAX_RANK]){0}, sizeof port->lengths))
        return;
    json_t *names = report_array(object, "lengths");
    for (int d = 0; d < port->shape.rank; d++) {
        const char *name =
            port->lengths[d] ? entry->lengths.items[port->lengths[d] - 1].name : NULL;
        report_append(names, name ? report_string(name) : json_null());
        text_add(text, d ? "," : " at most, as [");
        if (name)
            text_escape(text, name);
        else
            text_format(text, "%" PRId64, port->shape.dims[d]);
    }
    text_add(text, "]");
}

static void report_lengths(Text *text, json_t *array, const Lengths *lengths)
{
    for (const Length *length = lengths->items; length < lengths->items + lengths->count;
         length++) {
        if (length->kind != LENGTH_GIVEN)
            continue;
        text_add(text, "  length    ");
        text_escape(text, length->name);
        text_pad_to(text, 32);
        text_format(text, " %" PRId64 "..%" PRId64 "\n", length->least, length->most);
        report_append(array,
                      json_pack("{sosIsI}", "name", report_string(length->name), "least",
                                (json_int_t)length->least, "most", (json_int_t)length->most));
    }
}

/* A cache has many tensors of one kind, so only the first is printed. */
static void report_states(Text *text, json_t *array, const Program *program,
                          const ProgramEntry *entry)
{
    int count = program_state_count(program, entry);
    for (int i = 0; i < count; i++) {
        StatePlace place = program_find_state(program, entry, i);
        ProgramTensor port = place.state->before;
        port.shape = program_state_shape(place.state, port.shape);
        Text line = {0};
        json_t *object = report_tensor(&line, "  state", port.name, port.dtype, &port.shape);
        report_axes(&line, object, entry + place.stage, &port);
        report_set(object, "output", report_string(place.state->after.name));
        report_append(array, object);
        if (count > 1)
            text_format(&line, ", and %d more", count - 1);
        if (!i)
            text_format(text, "%s\n", text_string(&line));
        text_free(&line);
    }
}

static void report_ports(Text *text, json_t *array, const char *label, const ProgramEntry *entry,
                         const ProgramTensor *ports, int count)
{
    for (int i = 0; i < count; i++) {
        Shape shape = program_host_shape(&ports[i], ports[i].shape);
        json_t *object = report_tensor(text, label, ports[i].name, ports[i].dtype, &shape);
        report_axes(text, object, entry, &ports[i]);
        RealScale by = ports[i].by;
        real_scale_print(text, by);
        if (by.real) {
            report_set(object, "real_type", json_string(dtype_name(by.real)));
            report_set(object, "scale", report_real(by.scale));
            report_set(object, "zero_point", json_integer(by.zero));
        }
        report_append(array, object);
        text_add(text, "\n");
    }
}

static void report_entry(Text *text, json_t *entries, const Program *program,
                         const ProgramEntry *entry)
{
    json_t *object = json_pack("{so}", "name", report_string(entry->name));
    text_add(text, "entry       ");
    text_escape(text, entry->name);
    text_add(text, "\n");
    report_ports(text, report_array(object, "inputs"), "  input", entry, entry->inputs.items,
                 entry->inputs.count);
    report_ports(text, report_array(object, "outputs"), "  output", entry, entry->outputs.items,
                 entry->outputs.count);
    if (program_state_count(program, entry))
        report_states(text, report_array(object, "states"), program, entry);
    if (entry->lengths.count)
        report_lengths(text, report_array(object, "lengths"), &entry->lengths);
    report_append(entries, object);
}

void report_program(Text *text, json_t *object, const Program *program)
{
    text_add(text, "target      ");
    text_escape(text, program->target.name);
    text_add(text, "\n");
    report_set(object, "target", report_string(program->target.name));
    if (program->chips > 1) {
        text_format(text, "chips       %d, each with at most the memory below\n", program->chips);
        if (program->stages.size)
            text_format(text, "stages      %d\n", program_stage_count(program));
        report_set(object, "stages", json_integer(program_stage_count(program)));
        report_set(object, "chips", json_integer(program->chips));
    }
    json_t *entries = report_array(object, "entries");
    for (int i = 0; i < program->entries.count; i += program_stage_count(program))
        report_entry(text, entries, program, &program->entries.items[i]);
    text_format(text, "code        %d instruction%s in %d kernel%s\n%-12s", program->code.count,
                program->code.count == 1 ? "" : "s", program->kernels.count,
                program->kernels.count == 1 ? "" : "s",
                program->target.dram.size_bytes ? "DRAM" : "host");
    text_bytes(text, program_chip_constant_bytes(program));
    text_add(text, program_lacks_constants(program) ? " of absent constants, " : " of constants, ");
    text_bytes(text, program_working_bytes(program) + program->state_bytes);
    text_add(text, " of other tensors\n");
    if (program->sram_bytes) {
        text_add(text, "sram        ");
        text_bytes(text, program->sram_bytes);
        text_add(text, " of tensors\n");
    }
    report_set(object, "instruction_count", json_integer(program->code.count));
    report_set(object, "kernel_count", json_integer(program->kernels.count));
    report_set(object, "constant_bytes", json_integer(program_chip_constant_bytes(program)));
    report_set(object, "has_weights", json_boolean(!program_lacks_constants(program)));
    report_set(object, "working_bytes", json_integer(program_working_bytes(program)));
    report_set(object, "working_sram_bytes", json_integer(program->sram_bytes));
    report_set(object, "state_bytes", json_integer(program->state_bytes));
    report_set(object, "notes", report_strings(program->notes.items, program->notes.count));
}
