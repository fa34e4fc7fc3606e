#include "cli/collective.h"

#include <inttypes.h>

#include "cli/gemm.h"
#include "cli/source.h"
#include "compiler/api_options.h"
#include "compiler/collective.h"
#include "targets/quantity.h"

bool collective_is_asked(const Invocation *call)
{
    return call_option(call, OPTION_COLLECTIVE) || call_option(call, OPTION_BYTES);
}

static bool refuse_name(Invocation *call, const char *word)
{
    Text known = {0};
    for (Algorithm a = 0; a < ALGORITHM_COUNT; a++)
        text_format(&known, "%s%s", a ? ", " : "", algorithm_names[a]);
    call_bad_usage(call,
                   "--collective is \"%s\", expected all-reduce, all-gather, reduce-scatter or "
                   "all-to-all, perhaps with a colon and one of: %s",
                   word, text_string(&known));
    text_free(&known);
    return false;
}

/* Gives the name without the algorithm, or NULL. */
static const char *read_name(Invocation *call, Collective *collective)
{
    static const struct {
        const char *name;
        IrOp op;
    } kinds[] = {{"all-reduce", IR_ALL_REDUCE},
                 {"all-gather", IR_ALL_GATHER},
                 {"reduce-scatter", IR_REDUCE_SCATTER},
                 {"all-to-all", IR_ALL_TO_ALL}};
    const char *word = call_option(call, OPTION_COLLECTIVE);
    size_t length = strcspn(word, ":");
    for (int k = 0; k < COUNT_OF(kinds); k++) {
        if (strlen(kinds[k].name) != length || strncmp(kinds[k].name, word, length) != 0)
            continue;
        for (Algorithm a = 0; a < ALGORITHM_COUNT; a++) {
            collective->op = kinds[k].op;
            collective->algorithm = a;
            if (!word[length] || strcmp(word + length + 1, algorithm_names[a]) == 0)
                return kinds[k].name;
        }
    }
    return refuse_name(call, word), NULL;
}

static bool read_size(Invocation *call, Collective *collective)
{
    const char *word = call_option(call, OPTION_BYTES);
    int64_t bytes = 0, unit = dtype_size(collective->dtype);
    double size = 0;
    Error ignored = {0};
    if (!parse_count(word, strlen(word), &bytes) &&
        quantity_parse(QUANTITY_SIZE, word, &size, &ignored) && size > 0 && size < 0x1p62)
        bytes = (int64_t)size;
    error_clear(&ignored);
    if (bytes < 1 || bytes / unit > MAX_ELEMENTS / collective->chips)
        return call_bad_usage(call,
                              "--bytes is \"%s\", expected a size such as 4096 or 16MiB, of at "
                              "most 2^40 elements on all chips together",
                              word);
    collective->elements = bytes / unit;
    unit *= collective->op == IR_ALL_REDUCE ? 1 : collective->chips;
    return bytes % unit == 0 ||
           call_bad_usage(call, "--bytes %s is not a multiple of %" PRId64 ", which is one %s%s",
                          word, unit, dtype_name(collective->dtype),
                          collective->op == IR_ALL_REDUCE ? "" : " for each chip");
}

bool collective_open(Invocation *call)
{
    if (!call_option(call, OPTION_COLLECTIVE) || !call_option(call, OPTION_BYTES) ||
        !call_option(call, OPTION_CHIPS) || call_option(call, OPTION_GEMM) ||
        call_option(call, OPTION_PARALLEL))
        return call_bad_usage(call, "--collective, --bytes and --chips go together and stand for a "
                                    "model, as in --collective all-reduce --bytes 1MiB --chips 8");
    Collective collective = {0};
    int64_t chips = 0;
    const char *name = read_name(call, &collective);
    if (!name || !call_count(call, OPTION_CHIPS, 2, MAX_CHIPS, &chips) ||
        !gemm_stand_in(call, OPTION_COLLECTIVE) || !source_read_options(call) ||
        !gemm_take_type(call, OPTION_COLLECTIVE, &collective.dtype))
        return false;
    collective.chips = (int)chips;
    if (!read_size(call, &collective))
        return false;
    ir_graph_destroy(call->module.graph); /* of the other side of a comparison */
    call->module.graph = collective_graph(&collective, name, &call->error);
    call->options->compile.imported = call->module.graph;
    return call->module.graph && source_compile(call);
}
