#include "passes/rows.h"

#include "passes/family.h"
#include "passes/rewrite.h"

/* A mesh's messages go through the host, whole. */
Demand *rows_find_demands(const IrGraph *graph, const Target *target, Error *error)
{
    return graph->lengths.count && target && !pass_family(target)->places
               ? demand_of_values(graph, error)
               : NULL;
}

Cap rows_choose(const IrGraph *graph, IrValue value, const Demand *demands, int64_t parts)
{
    enum { LEAST_BYTES = 32 };
    Cap cap = demands ? demand_rows(graph, value, &demands[value]) : (Cap){0};
    int64_t bytes = ir_type_bytes(&ir_graph_node(graph, value)->type);
    return cap.extent > 1 && bytes / cap.extent / parts >= LEAST_BYTES ? cap : (Cap){0};
}

static IrValue swap_before(IrBuilder *b, IrValue x, int64_t first, int64_t second, int64_t inner)
{
    if (first == 1 || second == 1)
        return x;
    return rewrite_transpose(b, ir_reshape(b, x, SHAPE(first, second, inner)),
                             (int64_t[]){1, 0, 2});
}

IrValue rows_put_first(IrBuilder *b, IrValue x, Cap cap)
{
    int64_t row = ir_elements(b, x) / cap.extent;
    return ir_reshape(b, swap_before(b, x, row / cap.stride, cap.extent, cap.stride),
                      SHAPE(cap.extent, row));
}

IrValue rows_put_back(IrBuilder *b, IrValue rows, Cap cap, Shape shape)
{
    int64_t row = shape_elements(&shape) / cap.extent;
    return ir_reshape(b, swap_before(b, rows, cap.extent, row / cap.stride, cap.stride), shape);
}
