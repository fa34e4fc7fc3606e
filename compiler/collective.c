#include "compiler/collective.h"

#include <inttypes.h>

static const struct {
    const char *name;
    IrOp op;
} kinds[] = {{"all-reduce", IR_ALL_REDUCE},
             {"all-gather", IR_ALL_GATHER},
             {"reduce-scatter", IR_REDUCE_SCATTER},
             {"all-to-all", IR_ALL_TO_ALL}};

static bool refuse_name(const char *word, Error *error)
{
    Text message = {0};
    text_quote(&message, word);
    text_add(&message, " is no collective; expected all-reduce, all-gather, reduce-scatter or "
                       "all-to-all, perhaps with a colon and one of: ");
    for (Algorithm a = 0; a < ALGORITHM_COUNT; a++)
        text_format(&message, "%s%s", a ? ", " : "", algorithm_names[a]);
    error_set(error, ERROR_INPUT, "%s", text_string(&message));
    text_free(&message);
    return false;
}

bool collective_find(Collective *collective, const char *word, Error *error)
{
    size_t length = strcspn(word, ":");
    for (int k = 0; k < COUNT_OF(kinds); k++) {
        if (strlen(kinds[k].name) != length || strncmp(kinds[k].name, word, length) != 0)
            continue;
        collective->name = kinds[k].name;
        collective->op = kinds[k].op;
        for (collective->algorithm = 0; collective->algorithm < ALGORITHM_COUNT;
             collective->algorithm++) {
            if (!word[length] ||
                strcmp(word + length + 1, algorithm_names[collective->algorithm]) == 0)
                return true;
        }
    }
    return refuse_name(word, error);
}

bool collective_set_bytes(Collective *collective, int64_t bytes, Error *error)
{
    int64_t unit = dtype_size(collective->dtype);
    if (collective->chips < 2)
        return error_set(error, ERROR_INPUT, "a collective needs two chips or more");
    if (bytes < 1 || bytes / unit > MAX_ELEMENTS / collective->chips)
        return error_set(error, ERROR_INPUT,
                         "expected a size such as 4096 or 16MiB, of at most 2^40 elements on all "
                         "chips together");
    collective->elements = bytes / unit;
    unit *= collective->op == IR_ALL_REDUCE ? 1 : collective->chips;
    return bytes % unit == 0 ||
           error_set(error, ERROR_INPUT,
                     "the size is not a multiple of %" PRId64 ", which is one %s%s", unit,
                     dtype_name(collective->dtype),
                     collective->op == IR_ALL_REDUCE ? "" : " for each chip");
}

IrGraph *collective_graph(const Collective *collective, Error *error)
{
    IrBuilder b = {ir_graph_create(error), error};
    if (!b.graph)
        return NULL;
    ChipGroup all = {1, b.graph->system.chips = collective->chips};
    int64_t count = collective->elements / (collective->op == IR_ALL_GATHER ? all.size : 1);
    IrValue x = ir_input(&b, "x", collective->dtype, SHAPE(count));
    ir_set_origin(&b, collective->name);
    ir_output(&b, "y", ir_collective(&b, collective->op, x, all, collective->algorithm));
    ir_split_port(&b, "x", false, (ChipSplit){all});
    ir_split_port(&b, "y", true, (ChipSplit){all});
    if (!error_failed(error))
        return b.graph;
    ir_graph_destroy(b.graph);
    return NULL;
}
