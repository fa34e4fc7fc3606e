/* The images of memories, before a run and after it. They hold only the bytes that the program may
 * count on, or that it promises, so a simulator leaves the others unknown. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/vectors.h"
#include "runtime/signature.h"

enum { LINE_BYTES = 16, CHARACTERS_PER_BYTE = 3 };

typedef struct {
    Vectors *vectors;
    VectorsFile file;
    const JournalView *view;
    Space space;
    Error *error;
} Image;

/* An address stands before the bytes, even if there are none: simulators then expect no more. */
static bool put_range(const Image *image, int64_t address, int64_t size_bytes)
{
    const uint8_t *bytes = image->view->memories->bytes[image->space];
    char line[LINE_BYTES * CHARACTERS_PER_BYTE];
    int length = snprintf(line, sizeof line, "@%" PRIx64 "\n", (uint64_t)address);
    bool ok = vectors_put(image->vectors, image->file, line, (size_t)length, image->error);
    for (int64_t end = address + size_bytes; address < end && ok;) {
        char *at = line;
        for (int64_t stop = min_i64(address + LINE_BYTES, end); address < stop; address++)
            at = vectors_put_hex(at, bytes[address], 2, address + 1 < stop ? ' ' : '\n');
        ok = vectors_put(image->vectors, image->file, line, (size_t)(at - line), image->error);
    }
    return ok;
}

static bool put_heading(const Image *image, const char *role, const char *name)
{
    Text text = {0};
    text_format(&text, "// %s ", role);
    vectors_quote(&text, name);
    text_add(&text, "\n");
    return vectors_put_text(image->vectors, image->file, &text, image->error);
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

static bool put_registers(Vectors *vectors, const JournalView *before, Error *error)
{
    Text text = {0};
    for (int i = 0; i < ISA_REGISTER_COUNT; i++) {
        int length = i - ISA_REGISTER_FIRST_LENGTH;
        bool is_length = length >= 0 && length < before->entry->lengths.count;
        text_format(&text, "%016" PRIx64 "\n", is_length ? (uint64_t)before->lengths[length] : 0);
    }
    return vectors_put_text(vectors, VECTORS_REGISTERS, &text, error);
}

bool vectors_write_images(Vectors *vectors, const JournalView *before, Error *error)
{
    const Program *program = vectors->program;
    int64_t whole_bytes = program->constants.size_bytes + 2 * program->state_bytes;
    return vectors_check_room(vectors, CHARACTERS_PER_BYTE * whole_bytes, error) &&
           put_registers(vectors, before, error) &&
           put_inputs(&(Image){vectors, VECTORS_DRAM, before, SPACE_DRAM, error}) &&
           put_whole(&(Image){vectors, VECTORS_CONST, before, SPACE_CONSTANT, error}) &&
           put_whole(&(Image){vectors, VECTORS_STATE, before, SPACE_STATE, error});
}

bool vectors_write_expected(Vectors *vectors, const JournalView *after, Error *error)
{
    return put_outputs(&(Image){vectors, VECTORS_EXPECTED_DRAM, after, SPACE_DRAM, error}) &&
           put_whole(&(Image){vectors, VECTORS_EXPECTED_STATE, after, SPACE_STATE, error});
}
