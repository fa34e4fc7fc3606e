/* How an input or an output of integers stands for real numbers: (q - zero) * scale. */
#ifndef KILN_SUPPORT_REAL_SCALE_H
#define KILN_SUPPORT_REAL_SCALE_H

#include "support/lexer.h"

typedef struct {
    DType real; /* the model's type; DTYPE_NONE if the integers stand for themselves */
    float scale;
    int32_t zero;
} RealScale;

/* Whether integers of `dtype` can have it. */
bool real_scale_is_valid(RealScale by, DType dtype);

/* As " as f32 scale 0.5 zero 3", or nothing if there is none. */
void real_scale_print(Text *text, RealScale by);
RealScale real_scale_parse(Lexer *lexer);

/* For a tensor at a boundary: gives it the other type, with new data in `arena`, if it has the one
 * that is converted from. The arithmetic is that of ONNX's QuantizeLinear and DequantizeLinear in
 * f32. False when memory runs out. */
bool real_scale_to_integers(RealScale by, DType dtype, Tensor *tensor, Arena *arena);
bool real_scale_to_reals(RealScale by, Tensor *tensor, Arena *arena);

#endif
