#include "passes/fit_advice.h"

#include <inttypes.h>

/* Not every tensor can be split, and stages are not quite equal. */
static const double margin = 1.05;
enum { LEAST_MATRIX_BYTES = 4096 };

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

static bool is_looked_up(const TileProgram *tiles, int tensor)
{
    for (int k = 0; k < tiles->kernels.count; k++) {
        const TileStatements *statements = &tiles->kernels.items[k].statements;
        for (int s = 0; s < statements->count; s++) {
            if (statements->items[s].op == TILE_GATHER &&
                statements->items[s].refs[1].index == tensor)
                return true;
        }
    }
    return false;
}

/* What the large matrices of floats would give up if each element took `size` bytes. Tables keep
 * their type. */
static double bytes_saved(const TileProgram *tiles, double size)
{
    double saved = 0;
    for (int t = 0; t < tiles->tensors.count; t++) {
        const TileTensor *tensor = &tiles->tensors.items[t];
        if (tensor->kind == TILE_CONSTANT && dtype_is_float(tensor->dtype) &&
            tensor->shape.rank > 1 && tile_tensor_bytes(tensor) >= LEAST_MATRIX_BYTES &&
            !is_looked_up(tiles, t))
            saved += (double)shape_elements(&tensor->shape) *
                     max_f64((double)dtype_size(tensor->dtype) - size, 0);
    }
    return saved;
}

/* The widest; or NULL. The sizes include a scale for every 128 weights. */
static const char *precision_that_does(const TileProgram *tiles, const Target *target,
                                       FitBytes bytes)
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
        if (runs && (double)bytes.held - bytes_saved(tiles, formats[i].size) <=
                        (double)(bytes.available - bytes.working))
            return formats[i].name;
    }
    return NULL;
}

void fit_advise(Text *text, const IrModule *module, const Target *target, FitBytes bytes)
{
    int64_t chips = chips_that_do(module->graph, bytes);
    const char *precision = precision_that_does(module->tiles, target, bytes);
    if (chips)
        text_format(text, "; by its weights%s, --chips %" PRId64 " would do",
                    bytes.state ? " and state" : "", chips);
    if (precision)
        text_format(text, chips ? ", or --precision %s" : "; --precision %s would do", precision);
    if (bytes.state > (bytes.held + bytes.working) / 4) {
        text_add(text, "; the state takes ");
        text_bytes(text, bytes.state);
        text_add(text, ", which a smaller batch or range would lower");
    }
    if (bytes.working >= bytes.available) {
        text_add(text, "; the tensors of one run alone take ");
        text_bytes(text, bytes.working);
        text_add(text, ", so lower the batch or the lengths");
    }
}
