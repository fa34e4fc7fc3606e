#include "cli/lowering.h"

#include <math.h>

/* A node's name may hold an =, and a format's may not. */
static kiln_error *set_precision(Invocation *call, const char *word)
{
    const char *equals = strrchr(word, '=');
    if (!equals)
        return kiln_options_set_precision(call->options, word);
    const char *node = arena_substring(&call->arena, word, (size_t)(equals - word));
    return node ? kiln_options_set_node_precision(call->options, node, equals + 1)
                : api_result(&(Error){ERROR_MEMORY});
}

static bool set_max_error(Invocation *call, const char *word)
{
    size_t length = strlen(word);
    bool is_percent = length && word[length - 1] == '%';
    Scalar number;
    double value = scalar_parse(DTYPE_F64, word, length - is_percent, &number)
                       ? scalar_to_double(number) / (is_percent ? 100 : 1)
                       : 0;
    if (!(value > 0 && isfinite(value)))
        return call_bad_usage(
            call, "--max-error is \"%s\", expected a positive number such as 0.01 or 1%%", word);
    return api_succeeded(kiln_options_set_max_error(call->options, value), &call->error);
}

static const struct {
    Option option;
    kiln_error *(*set)(kiln_options *options, const char *word);
} words[] = {
    {OPTION_CALIBRATE, kiln_options_set_calibration},
    {OPTION_RANGE_METHOD, kiln_options_set_range_method},
    {OPTION_SAVE_RANGES, kiln_options_save_ranges},
    {OPTION_RANGES, kiln_options_load_ranges},
    {OPTION_OUTLIERS, kiln_options_set_outliers},
    {OPTION_PRUNE, kiln_options_set_pruning},
};

static bool apply_words(Invocation *call)
{
    const Words *precisions = &call->arguments.values[OPTION_PRECISION];
    bool ok = true;
    for (int i = 0; i < precisions->count && ok; i++)
        ok = api_succeeded(set_precision(call, precisions->items[i]), &call->error);
    for (int i = 0; i < COUNT_OF(words) && ok; i++) {
        const char *word = call_option(call, words[i].option);
        ok = !word || api_succeeded(words[i].set(call->options, word), &call->error) ||
             error_prefix(&call->error, "--%s", option_name(words[i].option));
    }
    call->is_bad_usage = !ok;
    return ok;
}

bool lowering_apply_options(Invocation *call)
{
    const char *max_error = call_option(call, OPTION_MAX_ERROR);
    const char *saved = call_option(call, OPTION_SAVE_RANGES);
    int64_t group = PRECISION_DEFAULT_GROUP;
    return apply_words(call) && (!max_error || set_max_error(call, max_error)) &&
           (!saved || call_may_write(call, saved, "--save-ranges")) &&
           call_count(call, OPTION_GROUP_SIZE, 0, MAX_ELEMENTS, &group) &&
           api_succeeded(kiln_options_set_group_size(call->options, group), &call->error);
}
