/* Decodes the factors of an `mma` once for all its warps, so that they multiply plain matrices. */
#include "runtime/host/decode.h"
#include "runtime/simt/product.h"

/* Of a, the rows up to the last that a warp has; of b, the columns. */
static int64_t count_lines(const Interpreter *in, const SimtTiles *tiles, int side)
{
    int64_t lines = 0;
    for (int warp = 0; warp < in->block.warps; warp++) {
        SimtSpan span = simt_tiles_span(&in->block, tiles, warp);
        if (span.rows)
            lines = max_i64(lines, side ? span.column + span.columns : span.row + span.rows);
    }
    return lines;
}

/* The tables follow the rows. */
static void decode(const Interpreter *in, const SimtTiles *tiles, int side, Decoding *d)
{
    int64_t *table = (int64_t *)(d->rows + d->depth * d->pitch * dtype_size(d->dtype));
    for (FactorPart part = 0; part < FACTOR_PARTS; part++) {
        int input = factors_input(tiles->extras, side, part);
        if (input < 0)
            continue;
        const SimtMatrix *m = &tiles->matrices[input];
        axis_offsets(side ? &m->rows : &m->columns, m->dtype, 0, d->depth, table);
        axis_offsets(side ? &m->columns : &m->rows, m->dtype, 0, d->lines, table + d->depth);
        d->parts[part] = (DecodedPart){displaced(in->block.memory[m->space], m->address), m->dtype,
                                       table, table + d->depth};
        table += d->depth + d->lines;
    }
    in->tile_kernels->decode(d);
}

static bool decode_side(Interpreter *in, SimtTiles *tiles, int side, DType dtype, Error *error)
{
    SimtMatrix *matrix = &tiles->matrices[side];
    SimtAxis *depth = side ? &matrix->rows : &matrix->columns;
    SimtAxis *lines = side ? &matrix->columns : &matrix->rows;
    Decoding d = {.depth = depth->count, count_lines(in, tiles, side), dtype};
    d.pitch = decoding_pitch(d.lines);
    if (!simt_block_charge(&in->block, (double)d.depth * (double)d.lines, error))
        return false;
    if (d.depth > MAX_ELEMENTS / d.pitch)
        return error_no_memory(error);
    int64_t tables = FACTOR_PARTS * (d.depth + d.lines) * (int64_t)sizeof(int64_t);
    if (!mapping_reserve(&in->decoded[side], d.depth * d.pitch * dtype_size(dtype) + tables + 1,
                         error))
        return false;
    d.rows = in->decoded[side].bytes;
    if (d.depth && d.lines)
        decode(in, tiles, side, &d);
    matrix->dtype = dtype;
    matrix->address = 0;
    *depth = (SimtAxis){d.depth, SHAPE(d.depth), {d.pitch}};
    *lines = (SimtAxis){lines->count, SHAPE(lines->count), {1}};
    return true;
}

bool product_decode(Interpreter *in, SimtTiles *tiles, char **data, Error *error)
{
    Factors factors = isa_factors(simt_block_op(&in->block)->instruction);
    for (int side = 0; side < 2; side++) {
        if (!factors_need_decoding(&factors, side))
            continue;
        if (!decode_side(in, tiles, side, factors_decoded_type(&factors, side), error))
            return false;
        data[side] = in->decoded[side].bytes;
    }
    return true;
}
