/* The arithmetic on addresses here checks for overflow, so that none after it has to. */
#include "runtime/operand.h"

#include <inttypes.h>

void operand_read_tensor(const IsaOperand *operand, const int64_t *registers, Place *place,
                         View *view)
{
    place->space = operand->space;
    place->address = operand_value(operand->value, registers);
    view->dtype = operand->dtype;
    if (operand->space == SPACE_IMMEDIATE) {
        place->bits = operand_low_bits(place->bits, operand->dtype);
        memset(view->strides, 0, sizeof view->strides);
    } else {
        operand_read_list(operand, registers, view->strides);
    }
}

/* Adds count * stride elements to an address; false if that overflows. */
static bool advance(int64_t *address, int64_t count, int64_t stride, DType dtype)
{
    int64_t distance;
    return !__builtin_mul_overflow(count, stride, &distance) &&
           !__builtin_mul_overflow(distance, dtype_size(dtype), &distance) &&
           !__builtin_add_overflow(*address, distance, address);
}

bool operand_clamp_padding(const Shape *shape, const int64_t *strides, DType dtype,
                           int64_t *address, Padding *padding)
{
    int64_t *low = padding->low, *high = padding->high;
    padding->valid.rank = shape->rank;
    bool fits = true;
    for (int d = 0; d < shape->rank; d++) {
        low[d] = min_i64(max_i64(low[d], 0), shape->dims[d]);
        high[d] = min_i64(max_i64(high[d], low[d]), shape->dims[d]);
        padding->valid.dims[d] = high[d] - low[d];
        fits &= advance(address, low[d], strides[d], dtype);
    }
    return fits || shape_elements(&padding->valid) == 0;
}

bool operand_read_padding(const IsaOperand *bounds, const int64_t *registers, const Shape *shape,
                          const View *source, int64_t *address, Padding *padding)
{
    operand_read_list(&bounds[0], registers, padding->low);
    operand_read_list(&bounds[1], registers, padding->high);
    return operand_clamp_padding(shape, source->strides, source->dtype, address, padding);
}

void operand_tame_strides(const Shape *reach, bool is_empty, int64_t *strides)
{
    for (int d = 0; d < reach->rank; d++)
        if (is_empty || reach->dims[d] == 1)
            strides[d] = strides[d] != 0;
}

void extent_widen(Extent *extent, int64_t size, int64_t stride, DType dtype)
{
    int64_t *end = stride < 0 ? &extent->lowest : &extent->highest;
    extent->overflows |= !advance(end, size - 1, stride, dtype);
}

void operand_describe_extent(Text *message, const OperandSite *site, Extent extent, DType dtype)
{
    int64_t last;
    if (extent.overflows || __builtin_add_overflow(extent.highest, dtype_size(dtype) - 1, &last))
        text_format(message, "the addresses of %s overflow 64 bits", site->name);
    else
        text_format(message,
                    "%s reaches addresses %" PRId64 " to %" PRId64 ", outside the %" PRId64
                    " bytes of %s",
                    site->name, extent.lowest, last, site->size_bytes,
                    program_space_name(site->program, site->space));
}

void operand_describe_shape(Text *message, const Shape *shape)
{
    text_add(message, "the shape ");
    shape_print(message, shape);
    text_format(message, " has a negative size or more than %" PRId64 " points", MAX_ELEMENTS);
}
