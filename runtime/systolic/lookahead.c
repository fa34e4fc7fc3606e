#include "runtime/systolic/lookahead.h"

enum {
    MOST_STEPS = 128,
    LEAST_POINTS = 1 << 18, /* of the product */
    LEAST_BYTES = 4096,
    MOST_BYTES = 256 * 1024, /* more would push what is in use out of the cache */
    PIECE_BYTES = 512,       /* a lone row is cut into these */
};

static bool loads_constants(const IsaInstruction *instruction)
{
    return instruction->opcode->number == SYSTOLIC_LOAD &&
           instruction->operands[TENSOR_SOURCE].space == SPACE_CONSTANT;
}

static HostRows rows_of(const Command *load, const uint8_t *constants)
{
    Shape shape = load->shape;
    View source = load->views[TENSOR_SOURCE];
    views_coalesce(&shape, &source, 1);
    int64_t size = dtype_size(source.dtype), bytes = shape.dims[shape.rank - 1] * size;
    const char *data = (const char *)constants + load->places[TENSOR_SOURCE].address;
    if (shape.rank > 2 || source.strides[shape.rank - 1] != 1)
        return (HostRows){0};
    HostRows rows = shape.rank == 1
                        ? (HostRows){data, bytes / PIECE_BYTES, PIECE_BYTES, PIECE_BYTES}
                        : (HostRows){data, shape.dims[0], bytes, source.strides[0] * size};
    rows.rows = min_i64(rows.rows, MOST_BYTES / rows.row_bytes);
    return rows;
}

HostRows lookahead_weights(const Sequencer *sequencer, const Command *product,
                           const uint8_t *constants)
{
    if (shape_elements(&product->shape) < LEAST_POINTS)
        return (HostRows){0};
    Sequencer ahead = *sequencer;
    Command command;
    Error ignored = {0}; /* the run will meet it */
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        ahead.skips_tiles = !loads_constants(&ahead.program->code.items[ahead.next]);
        Step step = sequencer_step(&ahead, &command, &ignored);
        if (step == STEP_FAULT || step >= STEP_BARRIER)
            break;
        if (!ahead.skips_tiles &&
            shape_elements(&command.shape) * dtype_size(command.views[TENSOR_SOURCE].dtype) >=
                LEAST_BYTES)
            return rows_of(&command, constants);
    }
    error_clear(&ignored);
    return (HostRows){0};
}
