/* Resampling of one axis, of which Resize is a sequence. */
#ifndef KILN_COMPILER_ONNX_RESAMPLE_H
#define KILN_COMPILER_ONNX_RESAMPLE_H

#include "compiler/onnx/node.h"

/* The values of each enum are in the order of its attribute's choices in lower_resizes.c. */
typedef enum { RESAMPLE_NEAREST, RESAMPLE_LINEAR, RESAMPLE_CUBIC } OnnxFilter;

typedef enum {
    RESAMPLE_ROUND_PREFER_FLOOR,
    RESAMPLE_ROUND_PREFER_CEIL,
    RESAMPLE_FLOOR,
    RESAMPLE_CEIL,
} OnnxRounding;

typedef enum {
    RESAMPLE_HALF_PIXEL,
    RESAMPLE_HALF_PIXEL_SYMMETRIC,
    RESAMPLE_PYTORCH_HALF_PIXEL,
    RESAMPLE_ALIGN_CORNERS,
    RESAMPLE_ASYMMETRIC,
    RESAMPLE_TF_HALF_PIXEL_FOR_NN,
    RESAMPLE_TF_CROP_AND_RESIZE,
} OnnxMapping;

typedef struct {
    OnnxFilter filter;
    OnnxRounding rounding;
    OnnxMapping mapping;
    bool antialiases, excludes_outside;
    double cubic_a, extrapolation;
} OnnxSampling;

typedef struct {
    int axis;
    int64_t from, to;
    double width;                /* `from` times the scale, which `to` rounds */
    double crop_start, crop_end; /* as fractions of the input */
} OnnxResampledAxis;

/* `x` is a float, unless the filter is RESAMPLE_NEAREST. */
IrValue onnx_resample(IrBuilder *b, const OnnxNode *node, IrValue x, const OnnxSampling *sampling,
                      const OnnxResampledAxis *axis);

/* Puts the extrapolation value wherever a crop reaches outside the input along that axis. */
IrValue onnx_extrapolate(IrBuilder *b, const OnnxNode *node, IrValue y,
                         const OnnxSampling *sampling, const OnnxResampledAxis *axis);

#endif
