#include "cli/gemm.h"

#include "cli/source.h"
#include "compiler/api_options.h"

/* These are about a model's inputs, weights, ranges or nodes. */
#define WITH_MODEL (WITH_BINDINGS | (WITH_LOWERING & ~WITH(PRECISION)) | WITH(SKIP))

bool gemm_stand_in(Invocation *call, Option option)
{
    if (call->operand)
        return call_bad_usage(call, "--%s stands for a model, so leave out either it or %s",
                              option_name(option), call->operand);
    for (int o = 0; o < OPTION_COUNT; o++) {
        if ((WITH_MODEL >> o & 1) && call_option(call, (Option)o))
            return call_bad_usage(call, "--%s needs a model, and --%s has none",
                                  option_name((Option)o), option_name(option));
    }
    Text name = {0};
    text_format(&name, "--%s %s", option_name(option), call_option(call, option));
    call->operand = text_keep(&name, &call->arena);
    return call->operand || error_no_memory(&call->error);
}

static bool read_sizes(Invocation *call, Gemm *gemm)
{
    const char *word = call_option(call, OPTION_GEMM);
    Shape sizes;
    if (!source_parse_shape(word, &sizes) || sizes.rank != 3 || !sizes.dims[0] || !sizes.dims[1] ||
        !sizes.dims[2])
        return call_bad_usage(
            call, "--gemm is \"%s\", expected MxNxK: three whole numbers from 1, as in 512x768x64",
            word);
    *gemm = (Gemm){sizes.dims[0], sizes.dims[1], sizes.dims[2]};
    call->is_bad_usage = !gemm_check(gemm, &call->error);
    return !call->is_bad_usage || error_prefix(&call->error, "--gemm %s", word);
}

/* The operands come in the format, so nothing is left for the passes to lower. */
bool gemm_take_type(Invocation *call, Option option, DType *dtype)
{
    PrecisionRequest *request = &call->options->compile.precision;
    const PrecisionInfo *info = &precision_info[request->usual];
    if (call->options->overrides.count)
        return call_bad_usage(call, "--%s is one %s, so --precision takes no node's name",
                              option_name(option), option == OPTION_GEMM ? "product" : "operation");
    if (info->kind == PRECISION_BLOCKED) {
        Text names = {0};
        for (Precision p = 0; precision_info[p].kind != PRECISION_BLOCKED; p++)
            text_format(&names, "%s%s", p ? ", " : "", precision_info[p].name);
        call_bad_usage(call,
                       "%s has a scale for each block, which the operands of --%s lack; give a "
                       "model, or choose from: %s",
                       info->name, option_name(option), text_string(&names));
        text_free(&names);
        return false;
    }
    if (option == OPTION_GEMM &&
        !precision_check_target(request, &call->options->target, &call->error))
        return false;
    if (!target_has_floats(&call->options->target) && dtype_is_float(info->elements))
        return call_bad_usage(call, "%s has no floats, so --%s needs --precision int8 or int16",
                              call->options->target.name, option_name(option));
    *dtype = info->elements;
    request->usual = PRECISION_F32;
    return true;
}

bool gemm_open(Invocation *call)
{
    Gemm *gemm = ARENA_NEW(&call->arena, Gemm, 1);
    if (!gemm)
        return error_no_memory(&call->error);
    if (!gemm_stand_in(call, OPTION_GEMM) || !read_sizes(call, gemm) ||
        !source_read_options(call) || !gemm_take_type(call, OPTION_GEMM, &gemm->operands))
        return false;
    call->options->compile.gemm = gemm;
    return source_compile(call);
}
