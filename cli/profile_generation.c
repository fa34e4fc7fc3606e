#include "cli/profile_generation.h"

#include "runtime/signature.h"

static bool is_prefill(const ProgramEntry *entry)
{
    return strcmp(entry->name, ONNX_PREFILL) == 0;
}

static void empty_cache(const ProgramEntry *entry, int64_t *lengths, bool overrides)
{
    for (int i = 0; i < entry->lengths.count; i++) {
        if (signature_is_held(entry, i) && (overrides || lengths[i] == LENGTH_UNBOUND))
            lengths[i] = entry->lengths.items[i].least;
    }
}

/* A length that only another entry has is left to that. */
static bool match_lengths(const Program *program, const ProgramEntry *entry, GivenLengths given,
                          int64_t *lengths, Error *error)
{
    int kept = 0;
    for (int i = 0; i < given.count; i++) {
        bool is_elsewhere = false;
        for (int e = 0; e < program->entries.count; e++)
            is_elsewhere |=
                lengths_find(&program->entries.items[e].lengths, given.items[i].name) > 0;
        if (!is_elsewhere || lengths_find(&entry->lengths, given.items[i].name))
            given.items[kept++] = given.items[i];
    }
    return api_read_lengths(entry, given.items, kept, lengths, error);
}

static bool read_lengths(Invocation *call, const ProgramEntry *entry, int64_t *lengths)
{
    GivenLengths given = {0};
    return state_read_lengths(call, &given) &&
           (match_lengths(api_program(call->program), entry, given, lengths, &call->error) ||
            error_prefix(&call->error, "%s", call->operand));
}

bool generation_choose_lengths(const Program *program, const ProgramEntry *entry,
                               GivenLengths given, int64_t *lengths, Error *error)
{
    bool ok = match_lengths(program, entry, given, lengths, error);
    if (ok && is_prefill(entry))
        empty_cache(entry, lengths, false);
    return ok;
}

static const ProgramEntry *find_entry(const Program *program, const char *name)
{
    const ProgramEntry *entry = program_entry_or_none(program, name);
    return entry->states.count && entry->inputs.count ? entry : NULL;
}

/* The figures of one run of an entry. */
typedef struct {
    double seconds, joules;
    int64_t sequences, tokens, cached_tokens, cache_bytes;
} Step;

static int64_t held_bytes(const ProgramEntry *entry, const int64_t *lengths)
{
    int64_t bytes = 0;
    for (int i = 0; i < entry->states.count; i++) {
        const ProgramTensor *state = &entry->states.items[i].before;
        bytes += tensor_bytes(&(Tensor){state->dtype, signature_shape(state, lengths)});
    }
    return bytes;
}

static Step describe(const kiln_profile *profile)
{
    const ProgramEntry *entry = profile->program.entries.items;
    const int64_t *lengths = profile->timing.lengths;
    Step step = {kiln_profile_seconds(profile), api_profile_total_joules(profile), 1};
    for (int stage = 0; stage < program_stage_count(&profile->program); stage++)
        step.cache_bytes = max_i64(step.cache_bytes, held_bytes(&entry[stage], lengths));
    for (int i = 0; i < entry->states.count; i++) {
        const ProgramState *state = &entry->states.items[i];
        Shape before = signature_shape(&state->before, lengths);
        Shape after = signature_shape(&state->after, lengths);
        for (int d = 1; d < before.rank && !step.tokens; d++) {
            step.tokens = after.dims[d] - before.dims[d];
            step.cached_tokens = before.dims[d];
            step.sequences = before.dims[0] * max_i64(entry->inputs.items->split.size, 1);
        }
    }
    return step;
}

/* The profile that has been made serves again if it is of that entry at those lengths. */
static bool time_step(Invocation *call, const Profiled *profiled, const ProgramEntry *entry,
                      Step *step)
{
    int64_t lengths[LENGTHS_MAX];
    if (!read_lengths(call, entry, lengths))
        return false;
    const kiln_profile *made = profiled->profile;
    for (int i = 0; i < entry->lengths.count && made->program.entries.items == entry; i++) {
        if (entry->lengths.items[i].kind == LENGTH_GIVEN) /* inputs may have given it */
            lengths[i] = made->timing.lengths[i];
    }
    if (is_prefill(entry))
        empty_cache(entry, lengths, true);
    if (!lengths_complete(&entry->lengths, lengths, &call->error))
        return error_prefix(&call->error, "%s", call->operand);
    if (made->program.entries.items == entry &&
        !memcmp(made->timing.lengths, lengths, (size_t)entry->lengths.count * sizeof *lengths)) {
        *step = describe(made);
        return true;
    }
    TimingRequest request = {.lengths = lengths};
    if (!call_limits(call, &request.limits))
        return false;
    kiln_profile *profile =
        api_profile_create(api_program(call->program), entry, request, 0, &call->error);
    if (profile)
        *step = describe(profile);
    kiln_profile_destroy(profile);
    return profile != NULL;
}

bool generation_add_figures(Invocation *call, const Profiled *profiled)
{
    const Program *program = api_program(call->program);
    const ProgramEntry *prefill = find_entry(program, ONNX_PREFILL);
    const ProgramEntry *decode = find_entry(program, ONNX_DECODE);
    Step first = {0}, later = {0};
    if (!decode)
        return true;
    if ((prefill && !time_step(call, profiled, prefill, &first)) ||
        !time_step(call, profiled, decode, &later))
        return false;
    json_t *json = json_object();
    report_set(json, "sequences", json_integer(later.sequences));
    report_set(json, "prompt_tokens", prefill ? json_integer(first.tokens) : json_null());
    report_set(json, "first_token_seconds", prefill ? report_real(first.seconds) : json_null());
    report_set(json, "first_token_joules", prefill ? report_real(first.joules) : json_null());
    report_set(json, "cached_tokens", json_integer(later.cached_tokens));
    report_set(json, "step_seconds", report_real(later.seconds));
    report_set(json, "tokens_per_second", report_real((double)later.sequences / later.seconds));
    report_set(json, "joules_per_token", report_real(later.joules / (double)later.sequences));
    report_set(json, "cache_bytes", json_integer(later.cache_bytes));
    report_set(json, "cache_capacity_bytes", json_integer(program->state_bytes));
    report_set(profiled->json, "generation", json);
    return true;
}

void generation_print(Text *text, const json_t *profile)
{
    const json_t *json = json_object_get(profile, "generation");
    if (!json)
        return;
    if (report_count_of(json, "prompt_tokens")) {
        text_add(text, "first token ");
        report_seconds(text, report_real_of(json, "first_token_seconds"));
        text_add(text, " after a prompt of ");
        report_count(text, report_count_of(json, "prompt_tokens"));
        text_add(text, "\n");
    }
    text_add(text, "decoding    ");
    report_rate(text, report_real_of(json, "tokens_per_second"));
    text_add(text, " tokens a second, at ");
    report_quantity(text, report_real_of(json, "joules_per_token"), "J");
    text_add(text, " each, with ");
    report_count(text, report_count_of(json, "cached_tokens"));
    text_add(text, " in the cache\ncache       ");
    text_bytes(text, report_count_of(json, "cache_bytes"));
    text_add(text, " of the ");
    text_bytes(text, report_count_of(json, "cache_capacity_bytes"));
    text_add(text, " that are set aside\n");
}
