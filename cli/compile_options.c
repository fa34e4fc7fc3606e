#include "cli/compile_options.h"

#include "cli/dumps.h"
#include "cli/inputs.h"
#include "cli/lowering.h"
#include "cli/stand_in.h"
#include "passes/pins.h"
#include "runtime/host/host.h"

static const char *take_part(Invocation *call, const char *start, const char *end)
{
    const char *part = word_trim(&call->arena, start, (size_t)(end - start));
    if (!part)
        error_no_memory(&call->error);
    return part;
}

const char *options_split_binding(Invocation *call, Option option, const char *word,
                                  const char **value)
{
    const char *equals = strrchr(word, '=');
    const char *name = equals ? arena_substring(&call->arena, word, (size_t)(equals - word)) : NULL;
    if (!equals)
        call_bad_usage(call, "--%s %s lacks an =, as in %s", option_name(option), word,
                       option == OPTION_DIM      ? "--dim batch=1"
                       : option == OPTION_LENGTH ? "--length past=1024"
                       : option == OPTION_STATE  ? "--state h_out=h_in"
                                                 : "--shape image=1x3x224x224");
    else if (!name)
        error_no_memory(&call->error);
    *value = equals ? take_part(call, equals + 1, strchr(equals, '\0')) : NULL;
    *value = *value ? *value : "";
    return name;
}

/* N, LEAST..MOST or A+B. */
static bool bind_dim(Invocation *call, const char *word)
{
    const char *value, *name = options_split_binding(call, OPTION_DIM, word, &value);
    int64_t least, most;
    if (name && parse_count(value, strlen(value), &most))
        return api_succeeded(kiln_options_bind_dim(call->options, name, most), &call->error);
    const char *dots = strstr(value, ".."), *mark = dots ? dots : strchr(value, '+');
    const char *first = mark ? take_part(call, value, mark) : NULL;
    const char *second = mark ? take_part(call, mark + (dots ? 2 : 1), strchr(mark, '\0')) : NULL;
    if (name && first && second && !dots && *first && *second)
        return api_succeeded(kiln_options_bind_sum(call->options, name, first, second),
                             &call->error);
    if (name && first && second && parse_count(first, strlen(first), &least) &&
        parse_count(second, strlen(second), &most) && least <= most)
        return api_succeeded(kiln_options_bind_range(call->options, name, least, most),
                             &call->error);
    return call_bad_usage(call,
                          "--dim %s: the size must be a whole number, a range such as 0..2047, or "
                          "the sum of two other dimensions",
                          word);
}

static bool keep_state(Invocation *call, const char *word)
{
    if (strcmp(word, "none") == 0) {
        kiln_options_find_state(call->options, 0);
        return true;
    }
    const char *input, *output = options_split_binding(call, OPTION_STATE, word, &input);
    return output &&
           api_succeeded(kiln_options_keep_state(call->options, output, input), &call->error);
}

static bool omit_weights(Invocation *call, const char *word)
{
    (void)word;
    kiln_options_omit_weights(call->options, 1);
    return true;
}

bool options_parse_shape(const char *text, Shape *shape)
{
    *shape = (Shape){0};
    text += strspn(text, "([ ");
    while (text[strspn(text, ")] ")]) {
        size_t length = strspn(text, "0123456789");
        if (shape->rank == MAX_RANK || !parse_count(text, length, &shape->dims[shape->rank++]))
            return false;
        text += length + strspn(text + length, " ");
        if (*text && strchr("xX,", *text))
            text += 1 + strspn(text + 1, " ");
        else if (text[strspn(text, ")] ")])
            return false;
    }
    return true;
}

/* Moves past a type in front of a shape, as in i64:1x8, or in i64[1,8] as Kiln prints it. */
static DType parse_type(const char **text)
{
    size_t length = strcspn(*text, ":[");
    DType dtype = (*text)[length] ? dtype_from_name(*text, length) : DTYPE_NONE;
    if (dtype)
        *text += length + ((*text)[length] == ':');
    return dtype;
}

static bool bind_shape(Invocation *call, const char *word)
{
    const char *value, *name = options_split_binding(call, OPTION_SHAPE, word, &value);
    Shape shape;
    DType dtype = parse_type(&value);
    if (!name || !options_parse_shape(value, &shape))
        return call_bad_usage(call,
                              "--shape %s: the shape must be up to %d whole numbers, as in "
                              "1x3x224x224, or with a type i64:1x8",
                              word, MAX_RANK);
    return options_bind_shape(call, name, dtype, &shape);
}

bool options_bind_shape(Invocation *call, const char *name, DType dtype, const Shape *shape)
{
    return api_succeeded(
        dtype ? kiln_options_bind_typed_shape(call->options, name, (kiln_dtype)dtype, shape->rank,
                                              shape->dims)
              : kiln_options_bind_shape(call->options, name, shape->rank, shape->dims),
        &call->error);
}

/* Splits at commas. A backslash before a comma or another backslash makes that part of a name. */
static bool cut_at(Invocation *call, Option option, const char *word)
{
    char *name = arena_string(&call->arena, word);
    if (!name)
        return error_no_memory(&call->error);
    for (const char *at = word;; at++) {
        size_t length = 0;
        for (; *at && *at != ','; at++) {
            at += *at == '\\' && (at[1] == ',' || at[1] == '\\');
            name[length++] = *at;
        }
        name[length] = '\0';
        if (!length && (*at || at == word))
            return call_bad_usage(call, "--%s \"%s\" has an empty name", option_name(option), word);
        if (length &&
            !api_succeeded(option == OPTION_INPUTS ? kiln_options_cut_input(call->options, name)
                                                   : kiln_options_cut_output(call->options, name),
                           &call->error))
            return false;
        if (!*at)
            return true;
    }
}

static bool cut_inputs(Invocation *call, const char *word)
{
    return cut_at(call, OPTION_INPUTS, word);
}

static bool cut_outputs(Invocation *call, const char *word)
{
    return cut_at(call, OPTION_OUTPUTS, word);
}

static bool add_library(Invocation *call, const char *word)
{
    return api_succeeded(kiln_options_add_op_library(call->options, word), &call->error);
}

static bool bind_constant(Invocation *call, const char *word)
{
    if (!strchr(word, '='))
        return call_bad_usage(
            call, "--const %s lacks the input's name, as in --const axes=axes.npy", word);
    NamedTensors tensors = {0};
    if (!inputs_read_word(call, word, &tensors))
        return false;
    for (int i = 0; i < tensors.count; i++) {
        NamedTensor *given = &tensors.items[i];
        given->name = given->name ? given->name : word;
        if (!inputs_type_constant(call, given))
            return false;
        kiln_tensor value = api_public_tensor(&given->tensor);
        if (!api_succeeded(kiln_options_bind_constant(call->options, given->name, &value),
                           &call->error))
            return false;
    }
    return true;
}

static bool set_attribute(Invocation *call, const char *word)
{
    return api_succeeded(kiln_options_set_attribute(call->options, word), &call->error);
}

static bool disable_passes(Invocation *call)
{
    Words names = {0};
    bool ok = call_list(call, OPTION_DISABLE, &names);
    for (int i = 0; i < names.count && ok; i++) {
        ok = api_succeeded(kiln_options_disable_pass(call->options, names.items[i]), &call->error);
        call->is_bad_usage = !ok;
    }
    return ok;
}

static bool set_arrangement(Invocation *call, const char *word)
{
    call->is_bad_usage =
        !api_succeeded(kiln_options_set_arrangement(call->options, word), &call->error);
    return !call->is_bad_usage;
}

/* A name may hold an = too, so the tile starts after the first that leaves a valid one. */
static bool pin_tile(Invocation *call, const char *word)
{
    const char *first = strchr(word, '=');
    if (!first || !strchr(first + 1, '='))
        return call_bad_usage(
            call, "--tile %s needs a node and fields, as in --tile conv1=m=256,n=64", word);
    const char *equals = first;
    for (const char *at = first; at; at = strchr(at + 1, '=')) {
        Error ignored = {0};
        bool is_valid = pin_parse(&(TilePin){0}, at + 1, &ignored);
        error_clear(&ignored);
        if (is_valid) {
            equals = at;
            break;
        }
    }
    const char *node = arena_substring(&call->arena, word, (size_t)(equals - word));
    if (!node)
        return error_no_memory(&call->error);
    call->is_bad_usage =
        !api_succeeded(kiln_options_pin_tile(call->options, node, equals + 1), &call->error);
    return !call->is_bad_usage ||
           error_prefix(&call->error, "--tile %s, read as NODE=FIELD=VALUE,...", word);
}

static bool (*const appliers[OPTION_COUNT])(Invocation *call, const char *word) = {
    [OPTION_SET] = set_attribute,       [OPTION_DIM] = bind_dim,
    [OPTION_SHAPE] = bind_shape,        [OPTION_CONST] = bind_constant,
    [OPTION_ARRANGE] = set_arrangement, [OPTION_INPUTS] = cut_inputs,
    [OPTION_OUTPUTS] = cut_outputs,     [OPTION_OP_LIBRARY] = add_library,
    [OPTION_TILE] = pin_tile,           [OPTION_STATE] = keep_state,
    [OPTION_NO_WEIGHTS] = omit_weights,
};

static bool apply_options(Invocation *call)
{
    for (int o = 0; o < OPTION_COUNT; o++) {
        for (int i = 0; appliers[o] && i < call->arguments.values[o].count; i++) {
            if (!appliers[o](call, call->arguments.values[o].items[i]))
                return false;
        }
    }
    return lowering_apply_options(call);
}

bool options_read_bindings(Invocation *call, OnnxBindings *bindings)
{
    call->options = api_create_options();
    if (!call->options)
        return error_no_memory(&call->error);
    if (!apply_options(call))
        return false;
    *bindings = api_bindings(call->options);
    return true;
}

/* A collective has its own chips. */
static bool spread_over_chips(Invocation *call)
{
    const char *parallelism = call_option(call, OPTION_PARALLEL);
    int64_t chips = 1;
    if (parallelism && !call_option(call, OPTION_CHIPS))
        return call_bad_usage(call, "--parallel needs --chips N");
    if (collective_is_asked(call) || !call_count(call, OPTION_CHIPS, 1, MAX_CHIPS, &chips))
        return !error_failed(&call->error);
    call->is_bad_usage = !api_succeeded(
        kiln_options_set_chips(call->options, (int)chips, parallelism), &call->error);
    return !call->is_bad_usage;
}

/* `target` may be NULL. */
static bool create_options(Invocation *call, const char *target)
{
    int64_t level = COMPILE_DEFAULT_LEVEL, threads = 0;
    if (!call_count(call, OPTION_THREADS, 1, HOST_MAX_THREADS, &threads) ||
        !call_count(call, OPTION_LEVEL, 0, COMPILE_MAX_LEVEL, &level) ||
        !(target ? api_succeeded(kiln_options_create(target, &call->options), &call->error)
                 : (call->options = api_create_options()) || error_no_memory(&call->error)))
        return false;
    kiln_options_set_monitor(call->options, &call->monitor);
    return apply_options(call) &&
           api_succeeded(kiln_options_set_threads(call->options, (int)threads), &call->error) &&
           api_succeeded(kiln_options_set_level(call->options, (int)level), &call->error) &&
           disable_passes(call) && spread_over_chips(call) && dumps_apply_options(call);
}

static bool check_target_is_given(Invocation *call)
{
    static const Option options[] = {OPTION_SET, OPTION_TILE, OPTION_ARRANGE};
    for (int i = 0; i < COUNT_OF(options) && !call_option(call, OPTION_TARGET); i++) {
        if (call_option(call, options[i]))
            return call_bad_usage(call, "--%s needs a target%s; add -t TARGET",
                                  option_name(options[i]), i ? "" : " to change");
    }
    return true;
}

bool options_read_for_passes(Invocation *call, CompileOptions *options)
{
    const char *target = call_option(call, OPTION_TARGET);
    if (!check_target_is_given(call) || !create_options(call, target))
        return false;
    *options = api_pass_options(call->options);
    options->learnt = &call->calibration;
    return !target || options_resolve(call, options);
}

bool options_read(Invocation *call)
{
    const char *target = call_option(call, OPTION_TARGET);
    if (file_has_extension(call->operand, ".kasm"))
        return call_bad_usage(call, "%s is assembly; `kiln asm` makes a program of it",
                              call->operand);
    if (!target)
        return call_bad_usage(
            call, "compiling %s needs a target, such as -t %s; `kiln targets` lists them",
            call->operand, target_shipped_name(0));
    return create_options(call, target);
}

bool options_resolve(Invocation *call, CompileOptions *options)
{
    bool ok = api_compile_options(call->options, options, &call->error);
    options->explanation = call_option(call, OPTION_EXPLAIN) ? &call->explanation : NULL;
    options->bindings.taps_values =
        call_option(call, OPTION_KEEP_VALUES) || call_option(call, OPTION_TRACE_VALUES);
    options->learnt = &call->calibration;
    options->calibration.may_assume = call->only_times;
    call->omissions.arena = &call->arena;
    options->bindings.omissions = call_option(call, OPTION_SKIP) ? &call->omissions : NULL;
    return ok;
}

bool options_load_target(Invocation *call, const char *name, Target *target)
{
    const Words *settings = &call->arguments.values[OPTION_SET];
    return target_load(target, name, settings->items, settings->count, &call->error);
}

bool options_load_any_target(Invocation *call, Target *target)
{
    const char *name = call_option(call, OPTION_TARGET);
    return check_target_is_given(call) && (!name || options_load_target(call, name, target));
}
