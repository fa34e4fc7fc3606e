/* kiln profile */
#include "cli/profile.h"

#include "cli/profile_generation.h"
#include "cli/runner.h"
#include "cli/source.h"

enum { SHOWN_FOLLOWERS = 10 };

static void print_omissions(Invocation *call)
{
    int followers = 0;
    for (int i = 0; i < call->omissions.nodes.count; i++) {
        const OnnxRefusal *node = &call->omissions.nodes.items[i];
        followers += node->is_follower && !call_option(call, OPTION_ALL);
        if (!node->is_follower || followers <= SHOWN_FOLLOWERS)
            json_decref(report_refusal(&call->text, "left out", node));
    }
    if (followers > SHOWN_FOLLOWERS)
        text_format(&call->text,
                    "left out    %d more nodes that depend on those; --all lists them\n",
                    followers - SHOWN_FOLLOWERS);
}

bool profiled_open(Profiled *profiled, Invocation *call, int64_t most_slices)
{
    bool invents = call_option(call, OPTION_RANDOM_INPUTS);
    bool replays = invents || call_option(call, OPTION_INPUT);
    Runner runner;
    *profiled = (Profiled){0};
    call->only_times = !replays;
    RunLimits limits;
    if (!call_limits(call, &limits))
        return false;
    if (replays ? !runner_start(call, &runner, invents, false) || !runner_run(call, &runner)
                : !source_open(call))
        return false;
    progress_update(&call->progress, "simulate", 0);
    const Program *program = api_program(call->program);
    const ProgramEntry *entry = state_entry(call);
    int64_t lengths[LENGTHS_MAX];
    GivenLengths given = {0};
    if (!entry || !state_read_lengths(call, &given))
        return false;
    if (!generation_choose_lengths(program, entry, given, lengths, &call->error))
        return error_prefix(&call->error, "%s", call->operand);
    TimingRequest request = {
        limits, .flags = replays ? machine_flags(call->machine->machine) : NULL,
        .lengths = replays ? machine_lengths(call->machine->machine) : lengths};
    kiln_profile *profile = api_profile_create(program, entry, request, most_slices, &call->error);
    return profile ? profiled_describe(profiled, call, profile) &&
                         generation_add_figures(call, profiled)
                   : error_prefix(&call->error, "%s", call->operand);
}

static bool check_outputs(Invocation *call, const char *trace, const char *page)
{
    if (trace && page && file_is_same_place(trace, page))
        return call_bad_usage(call, "--trace and --html name the same file");
    return (!trace || source_may_write_report(call, trace, "--trace")) &&
           (!page || source_may_write_report(call, page, "--html"));
}

static bool print_text(Invocation *call, const Profiled *profiled)
{
    bool lists_nodes = call_option(call, OPTION_NODES), shows_all = call_option(call, OPTION_ALL);
    if (call_option(call, OPTION_CSV)) {
        (lists_nodes ? profile_print_nodes_csv : profile_print_kernels_csv)(&call->text,
                                                                            profiled->json);
        return true;
    }
    profile_print_summary(&call->text, profiled);
    print_omissions(call);
    if (!lists_nodes && !profile_print_kernels(&call->text, profiled, shows_all))
        return error_no_memory(&call->error);
    if (lists_nodes || shows_all)
        profile_print_nodes(&call->text, profiled->json);
    return true;
}

static bool profile(Invocation *call)
{
    const char *trace = call_option(call, OPTION_TRACE), *page = call_option(call, OPTION_HTML);
    if (call_option(call, OPTION_COMPARE))
        return profile_compare(call);
    if (!check_outputs(call, trace, page))
        return false;
    Profiled profiled;
    bool ok = profiled_open(&profiled, call, trace || page ? PROFILE_MOST_SLICES : 0) &&
              (!trace || profile_write_trace(&profiled, trace, &call->error)) &&
              (!page || profile_write_page(&profiled, page, call->operand, &call->error)) &&
              print_text(call, &profiled);
    if (ok)
        json_object_update(call->json, profiled.json);
    profiled_free(&profiled);
    return ok;
}

const Command command_profile = {
    "profile",
    "PROGRAM",
    "Simulate a program's cycles, traffic and energy on its target.",
    "A model, --gemm or --collective can stand for PROGRAM. No values are computed,\n"
    "unless inputs are given: then branches and loops are timed as those steer them.\n"
    "--compare takes two programs or models, or one model and two targets.",
    WITH_COMPILING | WITH(ENTRY) | WITH(LENGTH) | WITH(STATE_IN) | WITH(ALL) | WITH(NODES) |
        WITH(CSV) | WITH(TRACE) | WITH(HTML) | WITH(COMPARE) | WITH(SKIP) | WITH(INPUT) |
        WITH(RANDOM_INPUTS) | WITH(SEED) | WITH(THREADS) | WITH(MAX_STEPS) | WITH(GEMM) |
        WITH_COLLECTIVE,
    profile};
