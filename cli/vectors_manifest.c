/* manifest.json, which tells a script what the other files hold. */
#include "cli/report.h"
#include "cli/vectors.h"
#include "runtime/signature.h"

static void set_count(json_t *object, const char *key, int64_t count)
{
    report_set(object, key, json_integer(count));
}

static json_t *describe_port(const Vectors *vectors, const ProgramTensor *port)
{
    Shape shape = signature_shape(port, vectors->lengths);
    json_t *object = report_tensor_object(port->name, port->dtype, &shape);
    report_set(object, "room", report_integers(port->shape.dims, port->shape.rank));
    report_set(object, "address",
               port->address == PROGRAM_IN_PLACE ? json_null() : json_integer(port->address));
    set_count(object, "bytes", program_tensor_bytes(port));
    if (port->by.real) {
        report_set(object, "scale", report_real(port->by.scale));
        set_count(object, "zero_point", port->by.zero);
    }
    return object;
}

static void describe_signature(const Vectors *vectors, json_t *object)
{
    const ProgramEntry *entry = vectors->entry;
    json_t *inputs = report_array(object, "inputs"), *outputs = report_array(object, "outputs");
    json_t *states = report_array(object, "states"), *lengths = report_array(object, "lengths");
    for (int i = 0; i < entry->inputs.count; i++)
        report_append(inputs, describe_port(vectors, &entry->inputs.items[i]));
    for (int i = 0; i < entry->outputs.count; i++)
        report_append(outputs, describe_port(vectors, &entry->outputs.items[i]));
    for (int i = 0; i < entry->states.count; i++) {
        const ProgramState *state = &entry->states.items[i];
        report_append(states, json_pack("{sIsoso}", "address", (json_int_t)state->address, "before",
                                        describe_port(vectors, &state->before), "after",
                                        describe_port(vectors, &state->after)));
    }
    for (int i = 0; i < entry->lengths.count; i++)
        report_append(lengths,
                      json_pack("{sosI}", "name", report_string(entry->lengths.items[i].name),
                                "value", (json_int_t)vectors->lengths[i]));
}

static json_t *describe_kernel(const Vectors *vectors, const ProgramKernel *kernel)
{
    json_t *object =
        json_pack("{sosisisb}", "name", report_string(kernel->name), "start", kernel->start, "end",
                  kernel->end, "recorded", vectors_records_kernel(vectors, kernel));
    report_set(object, "nodes", report_strings(kernel->nodes.items, kernel->nodes.count));
    return object;
}

static json_t *describe(const Vectors *vectors)
{
    const Program *program = vectors->program;
    json_t *object = json_pack("{siso}", "version", VECTORS_VERSION, "entry",
                               report_string(vectors->entry->name));
    report_set(object, "writes", json_string(vectors_writes_names[vectors->which]));
    VectorsFigure figures[VECTORS_FIGURE_COUNT];
    vectors_list_figures(vectors, figures);
    for (int i = 0; i < VECTORS_FIGURE_COUNT; i++)
        set_count(object, figures[i].name, figures[i].value);
    describe_signature(vectors, object);
    json_t *kernels = report_array(object, "kernels");
    for (int i = 0; i < program->kernels.count; i++)
        report_append(kernels, describe_kernel(vectors, &program->kernels.items[i]));
    report_set(object, "target", report_attributes(&program->target));
    return object;
}

void vectors_list_figures(const Vectors *vectors, VectorsFigure *figures)
{
    const Program *program = vectors->program;
    const VectorsFigure all[VECTORS_FIGURE_COUNT] = {
        {"first_instruction", vectors->entry->start},
        {"core_count", program_entry_cores(vectors->entry)},
        {"instruction_count", program->code.count},
        {"code_words", vectors->code_words},
        {"step_count", vectors->step_count},
        {"write_count", vectors->write_count},
        {"dram_bytes", program->dram_bytes},
        {"sram_bytes", program->sram_bytes},
        {"const_bytes", program->constants.size_bytes},
        {"state_bytes", program->state_bytes}};
    memcpy(figures, all, sizeof all);
}

bool vectors_write_manifest(Vectors *vectors)
{
    json_t *object = describe(vectors);
    Text text = {0};
    report_dump(&text, object, JSON_INDENT(2));
    text_add(&text, "\n");
    json_decref(object);
    return vectors_put_text(vectors, VECTORS_MANIFEST, &text, &vectors->call->error);
}
