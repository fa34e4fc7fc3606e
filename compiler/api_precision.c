/* The public options that lower a model's precision. */
#include <inttypes.h>
#include <math.h>

#include "compiler/api_options.h"
#include "support/arithmetic.h"

static const Target *known_target(const kiln_options *options)
{
    return options->target.family ? &options->target : NULL;
}

kiln_error *kiln_options_set_precision(kiln_options *options, const char *precision)
{
    if (!options || !precision)
        return api_null_argument(__func__);
    Error error = {0};
    compile_find_precision(precision, known_target(options), &options->compile.precision.usual,
                           &error);
    return api_result(&error);
}

kiln_error *kiln_options_set_node_precision(kiln_options *options, const char *node,
                                            const char *precision)
{
    if (!options || !node || !precision)
        return api_null_argument(__func__);
    Error error = {0};
    PrecisionOverride override = {arena_string(&options->arena, node), .is_pattern = true};
    if (!compile_find_precision(precision, known_target(options), &override.precision, &error))
        return api_result(&error);
    return api_unless_out_of_memory(override.node &&
                                    ARRAY_PUSH(&options->arena, &options->overrides, override));
}

kiln_error *kiln_options_set_group_size(kiln_options *options, int64_t size)
{
    if (!options)
        return api_null_argument(__func__);
    Error error = {0};
    if (size < 0 || size > MAX_ELEMENTS)
        error_set(&error, ERROR_INPUT, "the group size is %" PRId64 ", expected 0 to 2^40", size);
    else
        options->compile.precision.group_size = size ? size : MAX_ELEMENTS;
    return api_result(&error);
}

kiln_error *kiln_options_set_outliers(kiln_options *options, const char *method)
{
    if (!options || !method)
        return api_null_argument(__func__);
    Error error = {0};
    compile_find_outliers(method, &options->compile.precision.outliers, &error);
    return api_result(&error);
}

kiln_error *kiln_options_set_pruning(kiln_options *options, const char *pattern)
{
    if (!options || !pattern)
        return api_null_argument(__func__);
    Error error = {0};
    compile_find_sparsity(pattern, &options->compile.precision.prunes, &error);
    return api_result(&error);
}

static kiln_error *set_path(kiln_options *options, const char **field, const char *path)
{
    Error error = {0};
    if (path && !*path) {
        error_set(&error, ERROR_INPUT, "the path is empty");
        return api_result(&error);
    }
    return api_keep_string(&options->arena, field, path);
}

kiln_error *kiln_options_set_calibration(kiln_options *options, const char *samples)
{
    return options ? set_path(options, &options->compile.calibration.samples, samples)
                   : api_null_argument(__func__);
}

kiln_error *kiln_options_load_ranges(kiln_options *options, const char *path)
{
    return options ? set_path(options, &options->compile.calibration.ranges, path)
                   : api_null_argument(__func__);
}

kiln_error *kiln_options_save_ranges(kiln_options *options, const char *path)
{
    return options ? set_path(options, &options->compile.calibration.saved_ranges, path)
                   : api_null_argument(__func__);
}

kiln_error *kiln_options_set_range_method(kiln_options *options, const char *method)
{
    if (!options || !method)
        return api_null_argument(__func__);
    Error error = {0};
    fenv_t callers = arithmetic_enter();
    calibration_find_method(method, &options->compile.calibration, &error);
    arithmetic_leave(&callers);
    return api_result(&error);
}

kiln_error *kiln_options_set_max_error(kiln_options *options, double max_error)
{
    if (!options)
        return api_null_argument(__func__);
    Error error = {0};
    if (max_error >= 0 && isfinite(max_error))
        options->compile.calibration.max_error = max_error;
    else
        error_set(&error, ERROR_INPUT, "the largest error must be finite and not negative");
    return api_result(&error);
}
