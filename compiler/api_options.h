/* The public options, for the files that set them. */
#ifndef KILN_COMPILER_API_OPTIONS_H
#define KILN_COMPILER_API_OPTIONS_H

#include "compiler/api.h"

struct kiln_options {
    Arena arena;
    Target target;
    CompileOptions compile; /* but for its lists, which are below */
    ARRAY(TilePin) pins;
    ARRAY(PrecisionOverride) overrides;
    ARRAY(OnnxDimBinding) dims;
    ARRAY(OnnxShapeBinding) shapes;
    ARRAY(OnnxConstantBinding) constants;
    ARRAY(OnnxStatePair) states;
    OnnxNameList disabled, dumped, libraries, inputs, outputs;
    bool skips_unsupported, explains;
    kiln_listener *listener;
    void *listener_context;
};

#endif
