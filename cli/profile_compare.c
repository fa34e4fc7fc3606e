/* kiln profile --compare: profiles two programs, and matches their nodes by name. */
#include "cli/comparison.h"
#include "cli/profile.h"
#include "cli/source.h"

static bool check_usage(Invocation *call)
{
    const char *for_one = call_any_option(call, WITH_DUMPS | WITH(TRACE) | WITH(HTML) |
                                                    WITH(NODES) | WITH(SAVE_RANGES));
    int targets = call->arguments.values[OPTION_TARGET].count;
    if (for_one)
        return call_bad_usage(call, "--%s is for one program, so it does not go with --compare",
                              for_one);
    if (max_i64(targets, call->arguments.operands.count) != SIDES)
        return call_bad_usage(call, "--compare takes two programs or models, or one model and two "
                                    "targets, as in -t systolic -t simt");
    return true;
}

/* Leaves the call as if it named only this side. Beside a model, a program ignores the options that
 * are for compiling. */
static void choose_side(Invocation *call, const Arguments *given, int side)
{
    const Words *operands = &given->operands;
    Words *targets = &call->arguments.values[OPTION_TARGET];
    call->arguments = *given;
    call->operand = operands->count ? operands->items[side % operands->count] : NULL;
    if (targets->count == SIDES)
        *targets = (Words){targets->items + side, 1};
    if (operands->count < SIDES || !source_is_program(call->operand) ||
        source_is_program(operands->items[!side]))
        return;
    for (int o = 0; o < OPTION_COUNT; o++) {
        if ((WITH_COMPILING | WITH(SKIP)) >> o & 1)
            call->arguments.values[o].count = 0;
    }
}

/* NULL on failure. */
static json_t *profile_side(Invocation *call)
{
    Profiled profiled;
    json_t *json = profiled_open(&profiled, call, 0) ? json_incref(profiled.json) : NULL;
    if (json)
        report_set(json, "program", report_string(call->operand));
    profiled_free(&profiled);
    call_release_program(call);
    return json;
}

bool profile_compare(Invocation *call)
{
    Arguments given = call->arguments;
    json_t *profiles[SIDES] = {0};
    bool ok = check_usage(call);
    for (int side = 0; side < SIDES && ok; side++) {
        choose_side(call, &given, side);
        ok = (profiles[side] = profile_side(call)) != NULL;
    }
    ok = ok && (comparison_fill(call->json, profiles) || error_no_memory(&call->error));
    if (ok && call_option(call, OPTION_CSV))
        comparison_print_csv(&call->text, call->json);
    else if (ok && !comparison_print(&call->text, call->json, call_option(call, OPTION_ALL)))
        ok = error_no_memory(&call->error);
    for (int side = 0; side < SIDES; side++)
        json_decref(profiles[side]);
    return ok;
}
