#include "cli/state.h"

#include "cli/compile_options.h"
#include "cli/report.h"
#include "cli/source.h"

const ProgramEntry *state_entry(Invocation *call)
{
    const ProgramEntry *entry =
        program_entry(api_program(call->program), call_option(call, OPTION_ENTRY), &call->error);
    if (!entry)
        error_prefix(&call->error, "%s", call->operand);
    return entry;
}

bool state_read_lengths(Invocation *call, GivenLengths *lengths)
{
    const Words *words = &call->arguments.values[OPTION_LENGTH];
    for (int i = 0; i < words->count; i++) {
        const char *value;
        NamedLength length = {options_split_binding(call, OPTION_LENGTH, words->items[i], &value)};
        if (!length.name || !parse_count(value, strlen(value), &length.value))
            return call_bad_usage(call, "--length %s: the size must be a whole number",
                                  words->items[i]);
        if (!ARRAY_PUSH(&call->arena, lengths, length))
            return error_no_memory(&call->error);
    }
    return true;
}

static bool check_has_state(Invocation *call, Option option)
{
    return kiln_program_state_count(call->program) ||
           error_set(&call->error, ERROR_INPUT,
                     "%s has no state, so --%s does not apply; compile it with --state OUT=IN, or "
                     "with a range for the length of its cache",
                     call->operand, option_name(option));
}

static bool find_state(Invocation *call, const NamedTensors *given, int index, kiln_tensor *tensor)
{
    const char *name = kiln_program_state(call->program, index, tensor);
    for (const NamedTensor *named = given->items; named < given->items + given->count; named++) {
        if (named->name ? strcmp(named->name, name) != 0
                        : kiln_program_state_count(call->program) > 1)
            continue;
        kiln_dtype dtype = tensor->dtype;
        *tensor = api_public_tensor(&named->tensor);
        if (named->is_untyped && dtype_is_storage((DType)dtype))
            tensor->dtype = dtype;
        return true;
    }
    Text text = {0};
    text_quote(&text, name);
    error_set(&call->error, ERROR_INPUT, "%s holds no tensor for the state %s",
              call_option(call, OPTION_STATE_IN), text_string(&text));
    text_free(&text);
    return false;
}

/* Such a file is likely that of another model. */
static bool check_all_are_states(Invocation *call, const NamedTensors *given)
{
    int count = kiln_program_state_count(call->program);
    for (const NamedTensor *named = given->items; named < given->items + given->count; named++) {
        bool is_state = !named->name;
        for (int i = 0; i < count && !is_state; i++)
            is_state = strcmp(named->name, kiln_program_state(call->program, i, NULL)) == 0;
        if (is_state)
            continue;
        Text text = {0};
        text_quote(&text, named->name);
        error_set(&call->error, ERROR_INPUT, "%s holds %s, which is no state of the program",
                  call_option(call, OPTION_STATE_IN), text_string(&text));
        text_free(&text);
        return false;
    }
    return true;
}

bool state_read(Invocation *call, kiln_tensor **tensors)
{
    const char *path = call_option(call, OPTION_STATE_IN);
    int count = kiln_program_state_count(call->program);
    NamedTensors given = {0};
    if (!path)
        return true;
    bool ok =
        check_has_state(call, OPTION_STATE_IN) &&
        tensor_file_read(path, &call->arena, &given, &call->error) &&
        ((*tensors = ARENA_NEW(&call->arena, kiln_tensor, count)) || error_no_memory(&call->error));
    for (int i = 0; i < count && ok; i++)
        ok = find_state(call, &given, i, &(*tensors)[i]);
    return ok && check_all_are_states(call, &given);
}

bool state_restore(Invocation *call, const kiln_tensor *tensors)
{
    if (!tensors)
        kiln_machine_reset_state(call->machine);
    return !tensors ||
           api_succeeded(kiln_machine_set_state(call->machine, tensors,
                                                kiln_program_state_count(call->program)),
                         &call->error) ||
           error_prefix(&call->error, "%s", call_option(call, OPTION_STATE_IN));
}

bool state_check_output(Invocation *call)
{
    const char *path = call_option(call, OPTION_STATE_OUT);
    return !path || (check_has_state(call, OPTION_STATE_OUT) &&
                     source_may_write_report(call, path, "--state-out"));
}

bool state_collect(Invocation *call, NamedTensors *all)
{
    int count = call_option(call, OPTION_STATE_OUT) ? kiln_program_state_count(call->program) : 0;
    for (int i = 0; i < count; i++) {
        kiln_tensor held;
        NamedTensor named = {kiln_program_state(call->program, i, NULL)};
        if (!api_succeeded(kiln_machine_get_state(call->machine, i, &held), &call->error) ||
            !api_private_tensor(&held, &named.tensor, &call->error))
            return false;
        named.tensor.data =
            arena_copy(&call->arena, held.data, (size_t)kiln_tensor_bytes(&held), 1);
        if (!named.tensor.data || !ARRAY_PUSH(&call->arena, all, named))
            return error_no_memory(&call->error);
    }
    return true;
}

bool state_write(Invocation *call, const NamedTensors *all)
{
    const char *path = call_option(call, OPTION_STATE_OUT);
    if (!path)
        return true;
    json_t *list = report_array(call->json, "states");
    for (const NamedTensor *named = all->items; named < all->items + all->count; named++)
        report_append(list,
                      report_tensor_object(named->name, named->tensor.dtype, &named->tensor.shape));
    text_format(&call->text, "state       %d tensor%s  ", all->count, all->count == 1 ? "" : "s");
    text_escape(&call->text, path);
    text_add(&call->text, "\n");
    return tensor_file_write_archive(path, all, &call->error);
}
