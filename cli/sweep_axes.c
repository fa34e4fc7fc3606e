/* Reads a sweep's axes from the command line. A dimension or an attribute need only exist in one of
 * the models or targets; the others do without it. */
#include <errno.h>
#include <strings.h>
#include <unistd.h>

#include "cli/compile_options.h"
#include "cli/conditions.h"
#include "cli/source.h"
#include "cli/sweep.h"
#include "targets/target_schema.h"

static bool add_once(Invocation *call, Words *words, const char *word)
{
    return words_find(words, word) >= 0 || ARRAY_PUSH(&call->arena, words, word) ||
           error_no_memory(&call->error);
}

/* Makes the error one of usage, and says which word it is about. */
static bool blame(Invocation *call, Option option, const char *word)
{
    call->is_bad_usage = call->error.code == ERROR_INPUT;
    return error_prefix(&call->error, "--%s %s", option_name(option), word);
}

static bool add_word_axis(Sweep *sweep, SweepKind kind, const char *name, const Words *words)
{
    Invocation *call = sweep->call;
    SweepAxis axis = {kind};
    return add_once(call, &axis.names, name) &&
           sweep_values_add(&axis.values, words, &call->arena, &call->error) &&
           (ARRAY_PUSH(&call->arena, &sweep->axes, axis) || error_no_memory(&call->error));
}

/* Files go by their own names, unless two have the same. */
static bool add_file_axis(Sweep *sweep, SweepKind kind, const char *name, const Words *paths)
{
    Words leaves = {0};
    for (int i = 0; i < paths->count; i++) {
        if (!add_once(sweep->call, &leaves, file_leaf(paths->items[i])))
            return false;
    }
    return add_word_axis(sweep, kind, name, leaves.count == paths->count ? &leaves : paths);
}

static bool check_model(Invocation *call, const char *path)
{
    if (access(path, R_OK) != 0)
        return error_set(&call->error, ERROR_FILE, "cannot open %s: %s", path, strerror(errno));
    if (!file_is_regular(path))
        return error_set(&call->error, ERROR_INPUT,
                         "%s is not a regular file, and a sweep must read its models twice", path);
    return !source_is_program(path) ||
           call_bad_usage(call, "%s is already compiled; give the model instead", path);
}

/* The shell makes operands of all but the first of --merge *.csv. */
static bool read_models(Sweep *sweep)
{
    Invocation *call = sweep->call;
    const Words *operands = &call->arguments.operands;
    sweep->merged = call->arguments.values[OPTION_MERGE];
    for (int i = 0; i < operands->count; i++) {
        const char *path = operands->items[i];
        bool is_table = sweep->merged.count && file_has_extension(path, ".csv");
        if (!(is_table || check_model(call, path)) ||
            !add_once(call, is_table ? &sweep->merged : &sweep->models, path))
            return false;
    }
    if (!sweep->models.count)
        return call_bad_usage(call, "--merge goes with the sweep's own models and options");
    call->operand = sweep->models.items[0];
    return add_file_axis(sweep, SWEEP_MODEL, "model", &sweep->models);
}

static bool add_targets(Sweep *sweep, const char *word)
{
    Invocation *call = sweep->call;
    Words items = {0};
    if (file_is_regular(word))
        return add_once(call, &sweep->targets, word);
    bool ok = sweep_split(word, ',', &call->arena, &items, &call->error) ||
              blame(call, OPTION_TARGET, word);
    for (int i = 0; i < items.count && ok; i++)
        ok = add_once(call, &sweep->targets, items.items[i]);
    return ok;
}

static bool read_targets(Sweep *sweep)
{
    Invocation *call = sweep->call;
    const Words *words = &call->arguments.values[OPTION_TARGET];
    if (!words->count)
        return call_bad_usage(
            call, "a sweep needs a target, such as -t systolic; `kiln targets` lists them");
    for (int i = 0; i < words->count; i++) {
        if (!add_targets(sweep, words->items[i]))
            return false;
    }
    sweep->described = ARENA_NEW(&call->arena, Target, sweep->targets.count);
    if (!sweep->described)
        return error_no_memory(&call->error);
    for (int t = 0; t < sweep->targets.count; t++) {
        target_start(&sweep->described[t]);
        if (!target_read(&sweep->described[t], sweep->targets.items[t], NULL, &call->error))
            return false;
    }
    return add_file_axis(sweep, SWEEP_TARGET, "target", &sweep->targets);
}

/* The model's own has two names, of which the first that is given stands. */
static bool add_found_precision(Invocation *call, Words *names, const char *name,
                                Precision precision)
{
    const char *usual = precision_info[precision].name;
    if (precision == PRECISION_F32 &&
        (words_find(names, usual) >= 0 || words_find(names, NATIVE_PRECISION) >= 0))
        return true;
    return add_once(call, names, strcasecmp(name, NATIVE_PRECISION) ? usual : NATIVE_PRECISION);
}

static bool add_precision(Invocation *call, Words *names, const char *name)
{
    Precision precision;
    if (compile_find_precision(name, NULL, &precision, &call->error))
        return add_found_precision(call, names, name, precision);
    Nearest nearest = {.word = name};
    for (Precision p = 0; p < PRECISION_COUNT; p++)
        nearest_offer(&nearest, precision_info[p].name);
    Error listing = call->error;
    call->error = (Error){0};
    error_set(&call->error, ERROR_INPUT, "%s; did you mean \"%s\"?", error_message(&listing),
              nearest.best);
    error_clear(&listing);
    return false;
}

/* Those for single nodes go to `overrides`, and hold for every point. */
static bool read_precisions(Sweep *sweep, Words *overrides)
{
    Invocation *call = sweep->call;
    const Words *words = &call->arguments.values[OPTION_PRECISION];
    Words names = {0};
    for (int w = 0; w < words->count; w++) {
        const char *word = words->items[w];
        Words items = {0};
        bool ok = strchr(word, '=')
                      ? ARRAY_PUSH(&call->arena, overrides, word) || error_no_memory(&call->error)
                      : sweep_split(word, ',', &call->arena, &items, &call->error);
        for (int i = 0; i < items.count && ok; i++)
            ok = add_precision(call, &names, items.items[i]);
        if (!ok)
            return blame(call, OPTION_PRECISION, word);
    }
    return (names.count || add_once(call, &names, NATIVE_PRECISION)) &&
           add_word_axis(sweep, SWEEP_PRECISION, "precision", &names);
}

static const char *spell_options(Invocation *call)
{
    Text text = {0};
    for (Option o = 0; o < OPTION_COUNT; o++) {
        const Words *words = &call->arguments.values[o];
        for (int i = 0; (WITH_COMPILING | WITH(SKIP) | WITH(ENTRY)) >> o & 1 && i < words->count;
             i++) {
            if (o == OPTION_TARGET || o == OPTION_CHIPS)
                continue;
            text_add(&text, text.length ? " " : "");
            if (o == OPTION_LEVEL)
                text_add(&text, "-O");
            else
                text_format(&text, *words->items[i] ? "--%s " : "--%s", option_name(o));
            if (*words->items[i])
                text_shell_word(&text, words->items[i]);
        }
    }
    return text_keep(&text, &call->arena);
}

/* A range without a step, or a sum, is a run-time length as in any other command. */
static bool binds_length(const char *word)
{
    const char *equals = strrchr(word, '=');
    return equals && !strpbrk(equals, ":,") && (strstr(equals, "..") || strchr(equals, '+'));
}

/* What is left without the axes is read as any other command reads it. */
static bool read_common_options(Sweep *sweep, Words overrides)
{
    Invocation *call = sweep->call;
    Arguments given = call->arguments;
    Words *values = call->arguments.values;
    values[OPTION_TARGET] = (Words){(const char *[]){target_shipped_name(0)}, 1};
    values[OPTION_SET] = values[OPTION_DIM] = (Words){0};
    for (int i = 0; i < given.values[OPTION_DIM].count; i++) {
        const char *word = given.values[OPTION_DIM].items[i];
        if (binds_length(word) && !add_once(call, &values[OPTION_DIM], word))
            return false;
    }
    values[OPTION_PRECISION] = overrides;
    values[OPTION_CHIPS] = (Words){(const char *[]){"1"}, values[OPTION_CHIPS].count > 0};
    call->only_times = true;
    sweep->option_words = spell_options(call);
    bool ok = (sweep->option_words || error_no_memory(&call->error)) && options_read(call) &&
              options_resolve(call, &sweep->options);
    sweep->options.monitor = NULL;
    sweep->options.threads = 1; /* the points have them all */
    call->arguments = given;
    return ok;
}

/* Only the importer knows every kind of name that can be bound. */
static bool has_dim(const Sweep *sweep, const char *path, const char *name, Nearest *nearest)
{
    Invocation *call = sweep->call;
    if (file_has_extension(path, ".kir"))
        return false;
    OnnxBindings bindings = sweep->options.bindings;
    OnnxPorts ports = {0};
    bindings.shape_count = bindings.constant_count = 0;
    if (!onnx_list_inputs(path, &bindings, (OnnxNames){0}, &call->arena, &ports, &call->error))
        return false;
    for (int i = 0; i < ports.count * MAX_RANK; i++) {
        if (ports.items[i / MAX_RANK].symbols[i % MAX_RANK])
            nearest_offer(nearest, ports.items[i / MAX_RANK].symbols[i % MAX_RANK]);
    }
    Error lack = {0};
    bindings.dims = &(OnnxDimBinding){name, 1}, bindings.dim_count = 1;
    bool has = onnx_list_inputs(path, &bindings, (OnnxNames){0}, &call->arena, &ports, &lack);
    error_clear(&lack);
    return has;
}

static bool find_dim(Sweep *sweep, SweepAxis *axis, int index, Option option)
{
    Error *error = &sweep->call->error;
    Nearest nearest = {.word = axis->names.items[index]};
    bool is_found = false;
    for (int m = 0; m < sweep->models.count && !error_failed(error); m++)
        is_found |= axis->applies[m * axis->names.count + index] =
            has_dim(sweep, sweep->models.items[m], nearest.word, &nearest);
    Text advice = {0};
    nearest_suggest(&advice, &nearest);
    if (!is_found)
        error_set(error, ERROR_INPUT, "--%s %s: %s symbolic input dimension of that name%s",
                  option_name(option), nearest.word,
                  sweep->models.count > 1 ? "no model has a" : "the model has no",
                  text_string(&advice));
    text_free(&advice);
    return !error_failed(error);
}

/* The field that ELEMENT.ATTRIBUTE or ELEMENT[KEY].ATTRIBUTE names in a target, or NULL. */
static const TargetField *find_field(const Target *target, const char *name, Arena *arena,
                                     Error *error)
{
    const char *dot = strrchr(name, '.');
    if (!dot)
        return error_set(error, ERROR_INPUT, "expected ELEMENT.ATTRIBUTE"), NULL;
    size_t length = (size_t)min_i64(dot - name, (int64_t)strcspn(name, "["));
    const char *path = arena_substring(arena, name, length);
    if (!path)
        return error_no_memory(error), NULL;
    const TargetElement *element = schema_find_element(target, path, error);
    return element ? schema_find_field(target, element, dot + 1, error) : NULL;
}

/* The target with the most similar attribute has the best advice. */
static bool fail_attribute(const Sweep *sweep, const char *name)
{
    Invocation *call = sweep->call;
    Nearest nearest = {.word = name};
    const Target *closest = sweep->described;
    TargetAttribute attribute;
    for (int t = 0; t < sweep->targets.count; t++) {
        for (int i = 0; target_attribute(&sweep->described[t], i, &attribute); i++) {
            const char *path = arena_string(&call->arena, attribute.path);
            if (!path)
                return error_no_memory(&call->error);
            nearest_offer(&nearest, path);
            closest = nearest.best == path ? &sweep->described[t] : closest;
        }
    }
    if (strchr(name, '.'))
        find_field(closest, name, &call->arena, &call->error);
    else
        schema_fail_nearest(&nearest, "unknown attribute", &call->error);
    return error_prefix(&call->error, "--set %s", name);
}

static const TargetField *find_attribute(Sweep *sweep, SweepAxis *axis, int index)
{
    const TargetField *found = NULL;
    for (int t = 0; t < sweep->targets.count; t++) {
        Error lack = {0};
        const TargetField *field =
            find_field(&sweep->described[t], axis->names.items[index], &sweep->call->arena, &lack);
        error_clear(&lack);
        axis->applies[t * axis->names.count + index] = field != NULL;
        found = found ? found : field;
    }
    if (!found)
        fail_attribute(sweep, axis->names.items[index]);
    return found;
}

static bool check_first_use(const Sweep *sweep, const SweepAxis *axis, int index, Option option)
{
    const char *name = axis->names.items[index];
    bool is_used = words_find(&axis->names, name) < index;
    for (int a = 0; a < sweep->axes.count; a++) {
        const SweepAxis *other = &sweep->axes.items[a];
        is_used |= other->kind == axis->kind && words_find(&other->names, name) >= 0;
    }
    return !is_used ||
           call_bad_usage(sweep->call, "--%s %s is given twice; list its values once, as %s=A,B",
                          option_name(option), name, name);
}

/* Finds who has each name, and gives the field that says how values are written. */
static const TargetField *find_names(Sweep *sweep, SweepAxis *axis, Option option)
{
    static const TargetField dimension = {.kind = FIELD_NUMBER, .quantity = QUANTITY_COUNT};
    const TargetField *first = NULL;
    for (int i = 0; i < axis->names.count; i++) {
        const TargetField *field = option == OPTION_SET ? find_attribute(sweep, axis, i)
                                   : find_dim(sweep, axis, i, option) ? &dimension
                                                                      : NULL;
        if (!field || !check_first_use(sweep, axis, i, option))
            return NULL;
        first = first ? first : field;
        if (field->kind != first->kind || field->quantity != first->quantity) {
            call_bad_usage(sweep->call, "%s and %s take different values, so give each a --set",
                           axis->names.items[0], axis->names.items[i]);
            return NULL;
        }
    }
    return first;
}

static bool read_named_axis(Sweep *sweep, Option option, const char *word)
{
    Invocation *call = sweep->call;
    Arena *arena = &call->arena;
    bool is_dim = option != OPTION_SET;
    const char *equals = is_dim ? strrchr(word, '=') : strchr(word, '=');
    if (!equals)
        return call_bad_usage(call, "--%s %s lacks an =, as in %s", option_name(option), word,
                              option == OPTION_LENGTH ? "--length past=128,1024"
                              : is_dim                ? "--dim batch=1,8"
                                                      : "--set scratchpad.size=1MiB..8MiB:x2");
    SweepAxis axis = {is_dim ? SWEEP_DIM : SWEEP_ATTRIBUTE, .is_length = option == OPTION_LENGTH};
    const char *names = arena_substring(arena, word, (size_t)(equals - word));
    if (names && !sweep_split(names, ',', arena, &axis.names, &call->error))
        return blame(call, option, word);
    axis.applies =
        ARENA_NEW(arena, bool, axis.names.count *(is_dim ? sweep->models : sweep->targets).count);
    if (!names || !axis.applies)
        return error_no_memory(&call->error);
    const TargetField *field = find_names(sweep, &axis, option);
    if (!field)
        return false;
    axis.values = (SweepValues){field->kind == FIELD_NUMBER, field->quantity};
    Words items = {0};
    if (!sweep_split(equals + 1, field->kind == FIELD_CORES ? '|' : ',', arena, &items,
                     &call->error) ||
        !sweep_values_add(&axis.values, &items, arena, &call->error))
        return blame(call, option, word);
    return ARRAY_PUSH(arena, &sweep->axes, axis) || error_no_memory(&call->error);
}

static bool read_chips(Sweep *sweep)
{
    Invocation *call = sweep->call;
    const Words *words = &call->arguments.values[OPTION_CHIPS];
    SweepAxis axis = {SWEEP_CHIPS, .values = {true, QUANTITY_COUNT}};
    if (!words->count)
        return true;
    for (int w = 0; w < words->count; w++) {
        Words items = {0};
        if (!sweep_split(words->items[w], ',', &call->arena, &items, &call->error) ||
            !sweep_values_add(&axis.values, &items, &call->arena, &call->error))
            return blame(call, OPTION_CHIPS, words->items[w]);
    }
    return add_once(call, &axis.names, "chips") &&
           (ARRAY_PUSH(&call->arena, &sweep->axes, axis) || error_no_memory(&call->error));
}

static bool check_entry(Invocation *call)
{
    const Words *words = &call->arguments.values[OPTION_ENTRY];
    return !words->count || (words->count == 1 && !strchr(words->items[0], ',')) ||
           call_bad_usage(call, "--entry is no axis; make a sweep for each entry");
}

bool sweep_read_axes(Sweep *sweep)
{
    static const Option options[] = {OPTION_DIM, OPTION_LENGTH, OPTION_SET};
    Words overrides = {0};
    bool ok = check_entry(sweep->call) && read_models(sweep) && read_targets(sweep) &&
              read_precisions(sweep, &overrides) && read_common_options(sweep, overrides);
    for (int o = 0; o < COUNT_OF(options); o++) {
        const Words *words = &sweep->call->arguments.values[options[o]];
        for (int i = 0; i < words->count && ok; i++)
            ok = (options[o] == OPTION_DIM && binds_length(words->items[i])) ||
                 read_named_axis(sweep, options[o], words->items[i]);
    }
    return ok && read_chips(sweep);
}
