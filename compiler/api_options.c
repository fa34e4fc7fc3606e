/* The public options of a compilation. */
#include "compiler/api_options.h"

#include <stdlib.h>

#include "passes/pins.h"
#include "runtime/host/host.h"
#include "support/arithmetic.h"

const char *kiln_target_name(int index)
{
    return target_shipped_name(index);
}

kiln_options *api_create_options(void)
{
    kiln_options *options = calloc(1, sizeof *options);
    if (options) {
        options->compile.level = COMPILE_DEFAULT_LEVEL;
        target_start(&options->target);
    }
    return options;
}

kiln_error *kiln_options_create(const char *target, kiln_options **options)
{
    if (options)
        *options = NULL;
    if (!target || !options)
        return api_null_argument(__func__);
    Error error = {0};
    *options = api_create_options();
    if (!*options)
        return api_unless_out_of_memory(false);
    fenv_t callers = arithmetic_enter();
    if (!target_read(&(*options)->target, target, NULL, &error)) {
        kiln_options_destroy(*options);
        *options = NULL;
    }
    arithmetic_leave(&callers);
    return api_result(&error);
}

void kiln_options_destroy(kiln_options *options)
{
    if (options)
        arena_free(&options->arena);
    free(options);
}

static kiln_error *add_name(kiln_options *options, OnnxNameList *names, const char *name)
{
    name = arena_string(&options->arena, name);
    return api_unless_out_of_memory(name && ARRAY_PUSH(&options->arena, names, name));
}

kiln_error *kiln_options_set_attribute(kiln_options *options, const char *setting)
{
    if (!options || !setting)
        return api_null_argument(__func__);
    Error error = {0};
    Target changed = options->target;
    fenv_t callers = arithmetic_enter();
    if (target_set(&changed, setting, &error))
        options->target = changed;
    arithmetic_leave(&callers);
    return api_result(&error);
}

kiln_error *kiln_options_set_level(kiln_options *options, int level)
{
    if (!options)
        return api_null_argument(__func__);
    Error error = {0};
    if (compile_pass_context(&(CompileOptions){.level = level}, &(PassContext){0}, &error))
        options->compile.level = level;
    return api_result(&error);
}

kiln_error *kiln_options_disable_pass(kiln_options *options, const char *pass)
{
    if (!options || !pass)
        return api_null_argument(__func__);
    Error error = {0};
    if (!compile_pass_context(&(CompileOptions){.disabled = &pass, .disabled_count = 1},
                              &(PassContext){0}, &error))
        return api_result(&error);
    return add_name(options, &options->disabled, pass);
}

kiln_error *kiln_options_set_arrangement(kiln_options *options, const char *arrangement)
{
    if (!options || !arrangement)
        return api_null_argument(__func__);
    Error error = {0};
    compile_find_arrangement(arrangement, &options->compile.arrangement, &error);
    return api_result(&error);
}

kiln_error *kiln_options_set_chips(kiln_options *options, int chips, const char *parallelism)
{
    if (!options)
        return api_null_argument(__func__);
    Error error = {0};
    Parallelism request = {chips};
    if (chips < 1 || chips > MAX_CHIPS)
        error_set(&error, ERROR_INPUT, "there are %d chips, expected 1 to %d", chips, MAX_CHIPS);
    else if (!parallelism || parallelism_parse(&request, parallelism, &error))
        options->compile.parallelism = request;
    return api_result(&error);
}

kiln_error *kiln_options_pin_tile(kiln_options *options, const char *node, const char *tile)
{
    if (!options || !node || !tile)
        return api_null_argument(__func__);
    Error error = {0};
    TilePin pin = {arena_string(&options->arena, node)};
    if (!pin_parse(&pin, tile, &error))
        return api_result(&error);
    return api_unless_out_of_memory(pin.node && ARRAY_PUSH(&options->arena, &options->pins, pin));
}

kiln_error *kiln_options_set_dump_directory(kiln_options *options, const char *directory)
{
    if (!options)
        return api_null_argument(__func__);
    return api_keep_string(&options->arena, &options->compile.dump.directory, directory);
}

kiln_error *kiln_options_dump_after(kiln_options *options, const char *pass)
{
    if (!options || !pass)
        return api_null_argument(__func__);
    Error error = {0};
    if (!compile_check_stage(&(CompileOptions){.level = COMPILE_MAX_LEVEL}, pass, &error))
        return api_result(&error);
    return add_name(options, &options->dumped, pass);
}

void kiln_options_set_dump_printer(kiln_options *options, kiln_printer *printer, void *context)
{
    options->compile.dump.print = printer;
    options->compile.dump.print_context = context;
}

kiln_error *kiln_options_set_dot_file(kiln_options *options, const char *path)
{
    if (!options)
        return api_null_argument(__func__);
    return api_keep_string(&options->arena, &options->compile.dump.picture_path, path);
}

kiln_error *kiln_options_bind_dim(kiln_options *options, const char *name, int64_t size)
{
    if (!options || !name)
        return api_null_argument(__func__);
    OnnxDimBinding binding = {arena_string(&options->arena, name), size};
    return api_unless_out_of_memory(binding.name &&
                                    ARRAY_PUSH(&options->arena, &options->dims, binding));
}

kiln_error *kiln_options_bind_range(kiln_options *options, const char *name, int64_t least,
                                    int64_t most)
{
    if (!options || !name)
        return api_null_argument(__func__);
    Error error = {0};
    if (least < 0 || least > most)
        error_set(&error, ERROR_INPUT, "a range runs upwards, from 0 or more");
    OnnxDimBinding binding = {arena_string(&options->arena, name), most, most - least};
    return error_failed(&error)
               ? api_result(&error)
               : api_unless_out_of_memory(binding.name &&
                                          ARRAY_PUSH(&options->arena, &options->dims, binding));
}

kiln_error *kiln_options_bind_sum(kiln_options *options, const char *name, const char *first,
                                  const char *second)
{
    if (!options || !name || !first || !second)
        return api_null_argument(__func__);
    Arena *arena = &options->arena;
    OnnxDimBinding binding = {arena_string(arena, name)};
    binding.addends[0] = arena_string(arena, first);
    binding.addends[1] = arena_string(arena, second);
    return api_unless_out_of_memory(binding.name && binding.addends[0] && binding.addends[1] &&
                                    ARRAY_PUSH(arena, &options->dims, binding));
}

kiln_error *kiln_options_keep_state(kiln_options *options, const char *output, const char *input)
{
    if (!options || !output || !input)
        return api_null_argument(__func__);
    OnnxStatePair pair = {arena_string(&options->arena, output)};
    pair.input = arena_string(&options->arena, input);
    return api_unless_out_of_memory(pair.output && pair.input &&
                                    ARRAY_PUSH(&options->arena, &options->states, pair));
}

void kiln_options_find_state(kiln_options *options, int finds)
{
    options->compile.bindings.finds_no_state = !finds;
}

void kiln_options_omit_weights(kiln_options *options, int omits)
{
    options->compile.bindings.lacks_weights = omits != 0;
}

static kiln_error *bind_shape(kiln_options *options, const char *input, DType dtype, int rank,
                              const int64_t *dims)
{
    OnnxShapeBinding binding = {arena_string(&options->arena, input), {rank}, dtype};
    for (int d = 0; d < rank && d < MAX_RANK; d++)
        binding.shape.dims[d] = dims[d];
    Error error = {0};
    if (!shape_is_valid(&binding.shape))
        error_set(&error, ERROR_INPUT,
                  "a shape has at most %d sizes, none negative, and at most 2^40 elements",
                  MAX_RANK);
    else if (!binding.input || !ARRAY_PUSH(&options->arena, &options->shapes, binding))
        error_no_memory(&error);
    return api_result(&error);
}

kiln_error *kiln_options_bind_shape(kiln_options *options, const char *input, int rank,
                                    const int64_t *dims)
{
    if (!options || !input || (rank > 0 && !dims))
        return api_null_argument(__func__);
    return bind_shape(options, input, DTYPE_NONE, rank, dims);
}

kiln_error *kiln_options_bind_typed_shape(kiln_options *options, const char *input,
                                          kiln_dtype dtype, int rank, const int64_t *dims)
{
    if (!options || !input || (rank > 0 && !dims))
        return api_null_argument(__func__);
    if (dtype_is_onnx(dtype))
        return bind_shape(options, input, (DType)dtype, rank, dims);
    Error error = {0};
    if (api_check_type(dtype, &error))
        error_set(&error, ERROR_INPUT, "no input has the type %s", kiln_dtype_name(dtype));
    return api_result(&error);
}

kiln_error *kiln_options_bind_constant(kiln_options *options, const char *input,
                                       const kiln_tensor *value)
{
    if (!options || !input || !value)
        return api_null_argument(__func__);
    Error error = {0};
    OnnxConstantBinding binding = {arena_string(&options->arena, input)};
    if (!api_private_tensor(value, &binding.value, &error))
        return api_result(&error);
    binding.value.data =
        arena_copy(&options->arena, value->data, (size_t)tensor_bytes(&binding.value), 1);
    return api_unless_out_of_memory(binding.input && binding.value.data &&
                                    ARRAY_PUSH(&options->arena, &options->constants, binding));
}

kiln_error *kiln_options_cut_input(kiln_options *options, const char *value)
{
    return options && value ? add_name(options, &options->inputs, value)
                            : api_null_argument(__func__);
}

kiln_error *kiln_options_cut_output(kiln_options *options, const char *value)
{
    return options && value ? add_name(options, &options->outputs, value)
                            : api_null_argument(__func__);
}

kiln_error *kiln_options_add_op_library(kiln_options *options, const char *path)
{
    return options && path ? add_name(options, &options->libraries, path)
                           : api_null_argument(__func__);
}

void kiln_options_keep_values(kiln_options *options, int keeps)
{
    options->compile.bindings.taps_values = keeps != 0;
}

void kiln_options_skip_unsupported(kiln_options *options, int skips)
{
    options->skips_unsupported = skips != 0;
}

void kiln_options_assume_ranges(kiln_options *options, int assumes)
{
    options->compile.calibration.may_assume = assumes != 0;
}

kiln_error *kiln_options_set_threads(kiln_options *options, int threads)
{
    if (!options)
        return api_null_argument(__func__);
    Error error = {0};
    if (host_check_threads(threads, &error))
        options->compile.threads = threads;
    return api_result(&error);
}

void kiln_options_set_monitor(kiln_options *options, kiln_monitor *monitor)
{
    options->compile.monitor = monitor;
}

void kiln_options_set_listener(kiln_options *options, kiln_listener *listener, void *context)
{
    options->listener = listener;
    options->listener_context = context;
}

void kiln_options_explain(kiln_options *options, int explains)
{
    options->explains = explains != 0;
}

OnnxBindings api_bindings(const kiln_options *options)
{
    return (OnnxBindings){options->dims.items,
                          options->shapes.items,
                          options->constants.items,
                          options->dims.count,
                          options->shapes.count,
                          options->constants.count,
                          {options->libraries.items, options->libraries.count},
                          {options->inputs.items, options->inputs.count},
                          {options->outputs.items, options->outputs.count},
                          .taps_values = options->compile.bindings.taps_values,
                          .states = options->states.items,
                          .state_count = options->states.count,
                          .finds_no_state = options->compile.bindings.finds_no_state,
                          .lacks_weights = options->compile.bindings.lacks_weights};
}

CompileOptions api_pass_options(const kiln_options *options)
{
    CompileOptions result = options->compile;
    result.precision.overrides = options->overrides.items;
    result.precision.override_count = options->overrides.count;
    result.disabled = options->disabled.items;
    result.disabled_count = options->disabled.count;
    result.pins = options->pins.items;
    result.pin_count = options->pins.count;
    result.dump.stages = options->dumped.items;
    result.dump.stage_count = options->dumped.count;
    return result;
}

bool api_compile_options(const kiln_options *options, CompileOptions *result, Error *error)
{
    *result = api_pass_options(options);
    result->target = &options->target;
    result->bindings = api_bindings(options);
    return target_validate(&options->target, error);
}
