#include "passes/fit_advice.h"

#include <inttypes.h>

/* Not every tensor can be split, and stages are not quite equal. */
static const double margin = 1.05;

/* The least power of two times the present number, or 0. */
static int64_t chips_that_do(const IrGraph *graph, FitBytes bytes)
{
    int64_t chips = max_i64(graph->system.chips, 1);
    for (int64_t factor = 2; chips * factor <= MAX_CHIPS; factor *= 2) {
        if (margin * (double)bytes.held / (double)factor <=
            (double)(bytes.available - bytes.working))
            return chips * factor;
    }
    return 0;
}

/* What the float weights of products would give up if each took `size` bytes. */
static double bytes_saved(const IrGraph *graph, double size)
{
    double saved = 0;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        for (int i = 0; i < 2 && node->op == IR_MATMUL && !node->is_constant; i++) {
            const IrNode *weights = ir_graph_node(graph, node->inputs[i]);
            if (weights->is_constant && dtype_is_float(weights->type.dtype))
                saved += (double)shape_elements(&weights->type.shape) *
                         max_f64(dtype_size(weights->type.dtype) - size, 0);
        }
    }
    return saved;
}

/* The widest; or NULL. The sizes include a scale for every 128 weights. */
static const char *precision_that_does(const IrGraph *graph, const Target *target, FitBytes bytes)
{
    static const struct {
        const char *name;
        double size;
    } formats[] = {{"bf16", 2}, {"w8", 1.04}, {"w4", 0.55}};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        PrecisionRequest request = {0};
        Error ignored = {0};
        bool runs = precision_find(formats[i].name, &request.usual) &&
                    precision_check_target(&request, target, &ignored);
        error_clear(&ignored);
        if (runs && (double)bytes.held - bytes_saved(graph, formats[i].size) <=
                        (double)(bytes.available - bytes.working))
            return formats[i].name;
    }
    return NULL;
}

void fit_advise(Text *text, const IrGraph *graph, const Target *target, FitBytes bytes)
{
    int64_t chips = chips_that_do(graph, bytes);
    const char *precision = precision_that_does(graph, target, bytes);
    if (chips)
        text_format(text, "; by its weights, --chips %" PRId64 " would do", chips);
    if (precision)
        text_format(text, chips ? ", or --precision %s" : "; --precision %s would do", precision);
    if (bytes.working >= bytes.available) {
        text_add(text, "; the tensors of one run alone take ");
        text_bytes(text, bytes.working);
        text_add(text, ", so lower the batch or the lengths");
    }
}
