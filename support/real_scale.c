#include "support/real_scale.h"

#include <inttypes.h>
#include <math.h>

#include "support/scalar.h"

enum { CHUNK = 512 };

bool real_scale_is_valid(RealScale by, DType dtype)
{
    if (by.real == DTYPE_NONE)
        return by.scale == 0 && !signbit(by.scale) && by.zero == 0;
    return dtype_is_onnx(by.real) && dtype_is_float(by.real) && dtype_is_integer(dtype) &&
           dtype_size(dtype) <= 4 && by.scale > 0 && isfinite(by.scale);
}

static ScalarRow row_from(const Tensor *tensor, int64_t first)
{
    return (ScalarRow){(char *)tensor->data + first * dtype_size(tensor->dtype), tensor->dtype, 1};
}

static bool convert(RealScale by, DType dtype, Tensor *tensor, Arena *arena)
{
    Tensor from = *tensor;
    tensor->dtype = dtype;
    if (!(tensor->data = arena_alloc(arena, (size_t)tensor_bytes(tensor), 1)))
        return false;
    bool quantizes = dtype != by.real;
    for (int64_t first = 0, total = shape_elements(&from.shape); first < total; first += CHUNK) {
        float values[CHUNK];
        int64_t count = min_i64(CHUNK, total - first);
        ScalarRow work = {values, DTYPE_F32, 1}, source = row_from(&from, first);
        scalar_apply(SCALAR_CAST, count, work, &source);
        for (int64_t i = 0; i < count; i++)
            values[i] = quantizes ? nearbyintf(values[i] / by.scale) + (float)by.zero
                                  : (values[i] - (float)by.zero) * by.scale;
        scalar_apply(quantizes ? SCALAR_SATURATE : SCALAR_CAST, count, row_from(tensor, first),
                     &work);
    }
    return true;
}

bool real_scale_to_integers(RealScale by, DType dtype, Tensor *tensor, Arena *arena)
{
    return tensor->dtype != by.real || convert(by, dtype, tensor, arena);
}

bool real_scale_to_reals(RealScale by, Tensor *tensor, Arena *arena)
{
    return by.real == DTYPE_NONE || convert(by, by.real, tensor, arena);
}

void real_scale_print(Text *text, RealScale by)
{
    if (by.real == DTYPE_NONE)
        return;
    text_format(text, " as %s scale ", dtype_name(by.real));
    scalar_print(text, scalar_from_double(DTYPE_F32, by.scale));
    text_format(text, " zero %" PRId32, by.zero);
}

RealScale real_scale_parse(Lexer *lexer)
{
    RealScale by = {DTYPE_NONE};
    if (!lexer_accept(lexer, "as"))
        return by;
    by.real = lexer_dtype(lexer);
    lexer_expect(lexer, "scale");
    by.scale = (float)scalar_to_double(lexer_scalar(lexer, DTYPE_F32));
    lexer_expect(lexer, "zero");
    by.zero = (int32_t)lexer_integer_in(lexer, INT32_MIN, INT32_MAX, "the zero point");
    return by;
}
