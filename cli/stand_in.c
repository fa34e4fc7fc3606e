#include "cli/stand_in.h"

#include "cli/compile_options.h"
#include "cli/source.h"
#include "compiler/api_options.h"
#include "compiler/collective.h"

/* These are about a model's inputs, weights, ranges or nodes. */
#define WITH_MODEL (WITH_BINDINGS | (WITH_LOWERING & ~WITH(PRECISION)) | WITH(SKIP))

/* Messages then call the operand by the option. */
static bool name_operand(Invocation *call, Option option)
{
    if (call->operand)
        return call_bad_usage(call, "--%s stands for a model, so leave out either it or %s",
                              option_name(option), call->operand);
    const char *unused = call_any_option(call, WITH_MODEL);
    if (unused)
        return call_bad_usage(call, "--%s needs a model, and --%s has none", unused,
                              option_name(option));
    Text name = {0};
    text_format(&name, "--%s %s", option_name(option), call_option(call, option));
    call->operand = text_keep(&name, &call->arena);
    return call->operand || error_no_memory(&call->error);
}

static bool read_sizes(Invocation *call, Gemm *gemm)
{
    const char *word = call_option(call, OPTION_GEMM);
    Shape sizes;
    if (!options_parse_shape(word, &sizes) || sizes.rank != 3 || !sizes.dims[0] || !sizes.dims[1] ||
        !sizes.dims[2])
        return call_bad_usage(
            call, "--gemm is \"%s\", expected MxNxK: three whole numbers from 1, as in 512x768x64",
            word);
    *gemm = (Gemm){sizes.dims[0], sizes.dims[1], sizes.dims[2]};
    call->is_bad_usage = !gemm_check(gemm, &call->error);
    return !call->is_bad_usage || error_prefix(&call->error, "--gemm %s", word);
}

/* The operands come in the format, so nothing is left for the passes to lower. */
static bool take_type(Invocation *call, Option option, DType *dtype)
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
    if (!name_operand(call, OPTION_GEMM) || !read_sizes(call, gemm) || !options_read(call) ||
        !take_type(call, OPTION_GEMM, &gemm->operands))
        return false;
    call->options->compile.gemm = gemm;
    return source_compile(call);
}

bool collective_is_asked(const Invocation *call)
{
    return call_option(call, OPTION_COLLECTIVE) || call_option(call, OPTION_BYTES);
}

bool collective_open(Invocation *call)
{
    if (!call_option(call, OPTION_COLLECTIVE) || !call_option(call, OPTION_BYTES) ||
        !call_option(call, OPTION_CHIPS) || call_option(call, OPTION_GEMM) ||
        call_option(call, OPTION_PARALLEL))
        return call_bad_usage(call, "--collective, --bytes and --chips go together and stand for a "
                                    "model, as in --collective all-reduce --bytes 1MiB --chips 8");
    const char *size = call_option(call, OPTION_BYTES);
    Collective *collective = ARENA_NEW(&call->arena, Collective, 1);
    int64_t chips = 0;
    if (!collective)
        return error_no_memory(&call->error);
    if ((call->is_bad_usage =
             !collective_find(collective, call_option(call, OPTION_COLLECTIVE), &call->error)))
        return error_prefix(&call->error, "--collective");
    if (!call_count(call, OPTION_CHIPS, 2, MAX_CHIPS, &chips) ||
        !name_operand(call, OPTION_COLLECTIVE) || !options_read(call) ||
        !take_type(call, OPTION_COLLECTIVE, &collective->dtype))
        return false;
    collective->chips = (int)chips;
    if ((call->is_bad_usage = !collective_set_bytes(collective, parse_size(size), &call->error)))
        return error_prefix(&call->error, "--bytes %s", size);
    call->options->compile.collective = collective;
    return source_compile(call);
}
