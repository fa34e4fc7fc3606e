/* The images of memories, before a run and after it. They hold only the bytes that the program may
 * count on, or that it promises, so a simulator leaves the others unknown. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/vectors.h"
#include "runtime/signature.h"

enum { LINE_BYTES = 16, CHARACTERS_PER_BYTE = 3 };

typedef struct {
    Vectors *vectors;
    const Sink *file;
    const JournalView *view;
    Space space;
} Image;

static bool put(const Image *image, const char *start, const char *end)
{
    return vectors_put(image->vectors, image->file, start, (size_t)(end - start),
                       &image->vectors->call->error);
}

/* An address stands before the bytes, even if there are none: simulators then expect no more. */
static bool put_range(const Image *image, int64_t address, int64_t size_bytes)
{
    const uint8_t *bytes = image->view->memories->bytes[image->space];
    char line[LINE_BYTES * CHARACTERS_PER_BYTE];
    int length = snprintf(line, sizeof line, "@%" PRIx64 "\n", (uint64_t)address);
    bool ok = put(image, line, line + length);
    for (int64_t end = address + size_bytes; address < end && ok;) {
        char *at = line;
        for (int64_t stop = min_i64(address + LINE_BYTES, end); address < stop; address++)
            at = vectors_put_hex(at, bytes[address], 2, address + 1 < stop ? ' ' : '\n');
        ok = put(image, line, at);
    }
    return ok;
}

static bool put_heading(const Image *image, const char *role, const char *name)
{
    Text text = {0};
    text_format(&text, "// %s ", role);
    vectors_quote(&text, name);
    text_add(&text, "\n");
    bool ok = text.failed ? error_no_memory(&image->vectors->call->error)
                          : put(image, text.data, text.data + text.length);
    text_free(&text);
    return ok;
}

/* The corner of a tensor's room that has this shape. */
static bool put_tensor(const Image *image, const char *role, const ProgramTensor *port, Shape shape)
{
    if (port->address == PROGRAM_IN_PLACE)
        return true;
    Shape runs = lengths_runs(&shape, &port->shape);
    int64_t size = dtype_size(port->dtype), index[MAX_RANK] = {0}, strides[MAX_RANK];
    shape_strides(&port->shape, strides);
    bool ok = put_heading(image, role, port->name);
    for (bool more = shape_elements(&shape) > 0; more && ok;
         more = shape_next(&runs, runs.rank, index))
        ok = put_range(image, port->address + strided_offset(strides, runs.rank, index) * size,
                       shape_elements(&shape) / shape_elements(&runs) * size);
    return ok;
}

static bool put_whole(const Image *image)
{
    return put_range(image, 0, memory_size(image->vectors->program, image->space));
}

/* With their padding, which is zeros. */
static bool put_inputs(const Image *image)
{
    const ProgramEntry *entry = image->view->entry;
    bool ok = put_range(image, 0, 0);
    for (int i = 0; i < entry->inputs.count && ok; i++)
        ok = put_tensor(image, "input", &entry->inputs.items[i], entry->inputs.items[i].shape);
    for (int i = 0; i < entry->states.count && ok; i++) {
        const ProgramTensor *port = &entry->states.items[i].before;
        ok = put_tensor(image, "state", port, port->shape);
    }
    return ok;
}

static bool put_outputs(const Image *image)
{
    const ProgramEntry *entry = image->view->entry;
    const int64_t *lengths = image->view->lengths;
    bool ok = put_range(image, 0, 0);
    for (int i = 0; i < entry->outputs.count && ok; i++) {
        const ProgramTensor *port = &entry->outputs.items[i];
        ok = put_tensor(image, "output", port, signature_shape(port, lengths));
    }
    for (int i = 0; i < entry->states.count && ok; i++) {
        const ProgramTensor *port = &entry->states.items[i].after;
        ok = put_tensor(image, "state", port, signature_shape(port, lengths));
    }
    for (int i = 0; i < entry->lengths.count && ok; i++) {
        const Length *length = &entry->lengths.items[i];
        ok = length->kind != LENGTH_FOUND || (put_heading(image, "length", length->name) &&
                                              put_range(image, length->address, sizeof(int64_t)));
    }
    return ok;
}

static bool write_image(Vectors *vectors, const JournalView *view, Space space, const char *name,
                        bool (*put_contents)(const Image *image))
{
    Image image = {vectors, export_folder_create(&vectors->folder, name), view, space};
    return image.file && put_contents(&image);
}

static bool write_registers(Vectors *vectors, const JournalView *before)
{
    Text text = {0};
    for (int i = 0; i < ISA_REGISTER_COUNT; i++) {
        int length = i - ISA_REGISTER_FIRST_LENGTH;
        bool is_length = length >= 0 && length < before->entry->lengths.count;
        text_format(&text, "%016" PRIx64 "\n", is_length ? (uint64_t)before->lengths[length] : 0);
    }
    return vectors_add_file(vectors, "registers.hex", &text);
}

bool vectors_write_images(Vectors *vectors, const JournalView *before)
{
    const Program *program = vectors->program;
    int64_t whole_bytes = program->constants.size_bytes + 2 * program->state_bytes;
    return vectors_check_room(vectors, CHARACTERS_PER_BYTE * whole_bytes, &vectors->call->error) &&
           write_registers(vectors, before) &&
           write_image(vectors, before, SPACE_DRAM, "dram.hex", put_inputs) &&
           write_image(vectors, before, SPACE_CONSTANT, "const.hex", put_whole) &&
           write_image(vectors, before, SPACE_STATE, "state.hex", put_whole);
}

bool vectors_write_expected(Vectors *vectors, const JournalView *after)
{
    return write_image(vectors, after, SPACE_DRAM, "expected_dram.hex", put_outputs) &&
           write_image(vectors, after, SPACE_STATE, "expected_state.hex", put_whole);
}
