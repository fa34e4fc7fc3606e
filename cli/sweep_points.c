/* Numbers a sweep's points, and says what each stands for.
 *
 * The model changes most slowly, then its dimensions, the precision, the target, its attributes and
 * the number of chips. So the points of a workload are neighbours, and only a few imported models
 * are alive at a time.
 */
#include <math.h>

#include "cli/report.h"
#include "cli/sweep.h"

/* The axis whose value decides whether this one applies. */
static int owner_of(const SweepAxis *axis)
{
    return axis->kind == SWEEP_DIM ? SWEEP_MODEL : SWEEP_TARGET;
}

static bool has_name(const SweepAxis *axis, int owner, int name)
{
    return !axis->applies || axis->applies[owner * axis->names.count + name];
}

static bool has_axis(const SweepAxis *axis, int owner)
{
    bool has = false;
    for (int name = 0; name < axis->names.count; name++)
        has |= has_name(axis, owner, name);
    return has;
}

const SweepValue *sweep_value(const Sweep *sweep, const SweepPoint *point, int axis, int name)
{
    const SweepAxis *own = &sweep->axes.items[axis];
    return has_name(own, point->at[owner_of(own)], name) ? &own->values.all.items[point->at[axis]]
                                                         : NULL;
}

static bool set_attribute(Target *target, const char *name, const SweepValue *value, Error *error)
{
    Text setting = {0};
    text_format(&setting, "%s=%s", name, value->text);
    bool ok = setting.failed ? error_no_memory(error) : target_set(target, setting.data, error);
    text_free(&setting);
    return ok;
}

bool sweep_point_target(const Sweep *sweep, const SweepPoint *point, Target *target, Error *error)
{
    *target = sweep->described[point->at[SWEEP_TARGET]];
    for (int a = 0; a < sweep->axes.count; a++) {
        const SweepAxis *axis = &sweep->axes.items[a];
        for (int n = 0; axis->kind == SWEEP_ATTRIBUTE && n < axis->names.count; n++) {
            const SweepValue *value = sweep_value(sweep, point, a, n);
            if (value && !set_attribute(target, axis->names.items[n], value, error))
                return false;
        }
    }
    return target_validate(target, error);
}

static bool list_sizes(const Sweep *sweep, const SweepPoint *point, bool of_lengths, Arena *arena,
                       GivenLengths *sizes)
{
    for (int a = 0; a < sweep->axes.count; a++) {
        const SweepAxis *axis = &sweep->axes.items[a];
        bool is_wanted = axis->kind == SWEEP_DIM && axis->is_length == of_lengths;
        for (int n = 0; is_wanted && n < axis->names.count; n++) {
            const SweepValue *size = sweep_value(sweep, point, a, n);
            if (size && !ARRAY_PUSH(arena, sizes,
                                    (NamedLength){axis->names.items[n], (int64_t)size->number}))
                return false;
        }
    }
    return true;
}

bool sweep_point_bindings(const Sweep *sweep, const SweepPoint *point, Arena *arena,
                          OnnxBindings *bindings, Error *error)
{
    GivenLengths sizes = {0};
    ARRAY(OnnxDimBinding) dims = {0};
    bool ok = list_sizes(sweep, point, false, arena, &sizes);
    *bindings = sweep->options.bindings;
    for (int i = 0; i < bindings->dim_count && ok; i++)
        ok = ARRAY_PUSH(arena, &dims, bindings->dims[i]);
    for (int i = 0; i < sizes.count && ok; i++)
        ok = ARRAY_PUSH(arena, &dims, (OnnxDimBinding){sizes.items[i].name, sizes.items[i].value});
    bindings->dims = dims.items, bindings->dim_count = dims.count;
    return ok || error_no_memory(error);
}

bool sweep_point_lengths(const Sweep *sweep, const SweepPoint *point, Arena *arena,
                         GivenLengths *lengths, Error *error)
{
    return list_sizes(sweep, point, true, arena, lengths) || error_no_memory(error);
}

/* One chip is the baseline of any --parallel. */
CompileOptions sweep_point_options(const Sweep *sweep, const SweepPoint *point)
{
    CompileOptions options = sweep->options;
    precision_find(sweep_value(sweep, point, SWEEP_PRECISION, 0)->text, &options.precision.usual);
    int last = sweep->axes.count - 1;
    if (sweep->axes.items[last].kind == SWEEP_CHIPS)
        options.parallelism.chips = (int)sweep_value(sweep, point, last, 0)->number;
    if (options.parallelism.chips == 1)
        options.parallelism = (Parallelism){1};
    return options;
}

/* Counting. */

/* The bindings of all the models, or the machines made of all the targets. */
static long double count_variants(const Sweep *sweep, SweepKind kind, int owners)
{
    long double sum = 0;
    for (int owner = 0; owner < owners; owner++) {
        long double product = 1;
        for (int a = 0; a < sweep->axes.count; a++) {
            const SweepAxis *axis = &sweep->axes.items[a];
            if (axis->kind == kind && has_axis(axis, owner))
                product *= sweep_values_count(&axis->values);
        }
        sum += product;
    }
    return sum;
}

static void print_size(Text *text, long double count)
{
    if (count < 1e15)
        report_count(text, (int64_t)count);
    else
        text_format(text, isfinite(count) ? "about %.2Lg" : "countless", count);
}

static bool check_size(const Sweep *sweep, int64_t most)
{
    long double count = count_variants(sweep, SWEEP_DIM, sweep->models.count) *
                        count_variants(sweep, SWEEP_ATTRIBUTE, sweep->targets.count) *
                        count_variants(sweep, SWEEP_CHIPS, 1) *
                        sweep_values_count(&sweep->axes.items[SWEEP_PRECISION].values);
    if (count <= most)
        return true;
    Text text = {0};
    print_size(&text, count);
    const char *separator = " points (";
    for (int a = 0; a < sweep->axes.count; a++) {
        const SweepAxis *axis = &sweep->axes.items[a];
        if (sweep_values_count(&axis->values) == 1)
            continue;
        text_add(&text, separator);
        print_size(&text, sweep_values_count(&axis->values));
        text_format(&text, " of %s", axis->names.items[0]);
        separator = ", ";
    }
    text_add(&text, "); take longer steps, or ");
    if (count <= SWEEP_MOST_POINTS) {
        text_format(&text, "allow them with --max-points %.0Lf", count);
    } else {
        text_add(&text, "several sweeps, since --max-points allows at most ");
        report_count(&text, SWEEP_MOST_POINTS);
    }
    call_bad_usage(sweep->call, "this sweep has %s", text_string(&text));
    text_free(&text);
    return false;
}

/* Listing. */

typedef struct {
    Sweep *sweep;
    ARRAY(int) order; /* of the axes, the slowest first */
    int *at;
    int workload;
} Lister;

static bool list_from(Lister *lister, int depth)
{
    Sweep *sweep = lister->sweep;
    Arena *arena = &sweep->call->arena;
    if (depth == lister->order.count) {
        const int *at = arena_copy(arena, lister->at, (size_t)depth, sizeof *at);
        return at && ARRAY_PUSH(arena, &sweep->points, (SweepPoint){at, lister->workload});
    }
    int a = lister->order.items[depth];
    const SweepAxis *axis = &sweep->axes.items[a];
    int count = axis->values.all.count;
    bool applies = has_axis(axis, lister->at[owner_of(axis)]), ok = true;
    lister->workload += a == SWEEP_PRECISION;
    for (int i = applies ? 0 : count; i < count + !applies && ok; i++) {
        lister->at[a] = i;
        ok = list_from(lister, depth + 1);
    }
    return ok;
}

static bool list(Sweep *sweep)
{
    static const SweepKind kinds[] = {SWEEP_MODEL,  SWEEP_DIM,       SWEEP_PRECISION,
                                      SWEEP_TARGET, SWEEP_ATTRIBUTE, SWEEP_CHIPS};
    Arena *arena = &sweep->call->arena;
    Lister lister = {sweep, .at = ARENA_NEW(arena, int, sweep->axes.count), .workload = -1};
    bool ok = lister.at != NULL;
    for (int k = 0; k < COUNT_OF(kinds); k++) {
        for (int a = 0; a < sweep->axes.count && ok; a++)
            ok = sweep->axes.items[a].kind != kinds[k] || ARRAY_PUSH(arena, &lister.order, a);
    }
    return (ok && list_from(&lister, 0)) || error_no_memory(&sweep->call->error);
}

/* Checking. A mistake fails the sweep, and a combination that cannot work only its own row. */

/* Keeps the first of several failures, and forgets them all on a success. */
static bool settle_attempt(Error *first, Error *attempt)
{
    bool ok = !error_failed(attempt);
    if (ok)
        error_clear(first);
    else
        error_copy(first, attempt);
    error_clear(attempt);
    return ok;
}

static bool some_target_takes(const Sweep *sweep, const SweepAxis *axis, int name, int value)
{
    for (int t = 0; t < sweep->targets.count; t++) {
        if (!has_name(axis, t, name))
            continue;
        Target target = sweep->described[t];
        Error attempt = {0};
        set_attribute(&target, axis->names.items[name], &axis->values.all.items[value], &attempt);
        if (settle_attempt(&sweep->call->error, &attempt))
            return true;
    }
    return false;
}

static bool spell_out(Sweep *sweep, SweepAxis *axis)
{
    bool ok = sweep_values_spell_out(&axis->values, &sweep->call->arena, &sweep->call->error);
    for (int n = 0; axis->kind == SWEEP_ATTRIBUTE && n < axis->names.count; n++) {
        for (int v = 0; v < axis->values.all.count && ok; v++)
            ok = some_target_takes(sweep, axis, n, v);
    }
    for (int v = 0; axis->kind == SWEEP_CHIPS && v < axis->values.all.count && ok; v++) {
        const SweepValue *chips = &axis->values.all.items[v];
        ok = (chips->number >= 1 && chips->number <= MAX_CHIPS) ||
             call_bad_usage(sweep->call, "--chips %s: expected 1 to %d", chips->text, MAX_CHIPS);
    }
    return ok;
}

static bool some_point_is_possible(const Sweep *sweep)
{
    for (int p = 0; p < sweep->points.count; p++) {
        CompileOptions options = sweep_point_options(sweep, &sweep->points.items[p]);
        Target target;
        Error attempt = {0};
        options.target = &target;
        if (sweep_point_target(sweep, &sweep->points.items[p], &target, &attempt))
            compile_pass_context(&options, &(PassContext){0}, &attempt);
        if (settle_attempt(&sweep->call->error, &attempt))
            return true;
    }
    return false;
}

/* Where a size is left open, it takes an import to say whether that matters. */
static bool check_bindings(const Sweep *sweep, const SweepPoint *point)
{
    Invocation *call = sweep->call;
    const char *path = sweep->models.items[point->at[SWEEP_MODEL]];
    OnnxBindings bindings;
    OnnxPorts ports = {0};
    bool is_open = file_has_extension(path, ".kir");
    if (!sweep_point_bindings(sweep, point, &call->arena, &bindings, &call->error) ||
        !(is_open ||
          onnx_list_inputs(path, &bindings, (OnnxNames){0}, &call->arena, &ports, &call->error)))
        return false;
    for (int i = 0; i < ports.count; i++)
        is_open |= onnx_port_is_open(&ports.items[i]);
    IrModule module = {0};
    bool ok = !is_open || compile_read(&module, path, &bindings, &call->error);
    ir_graph_destroy(module.graph);
    return ok;
}

bool sweep_list_points(Sweep *sweep, int64_t most)
{
    bool ok = check_size(sweep, most);
    for (int a = 0; a < sweep->axes.count && ok; a++)
        ok = spell_out(sweep, &sweep->axes.items[a]);
    ok = ok && list(sweep) && some_point_is_possible(sweep);
    for (int p = 0; p < sweep->points.count && ok; p++) {
        const SweepPoint *point = &sweep->points.items[p];
        if (!p || point->at[SWEEP_MODEL] != point[-1].at[SWEEP_MODEL])
            ok = check_bindings(sweep, point);
    }
    return ok;
}
