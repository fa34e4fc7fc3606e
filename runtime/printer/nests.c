#include "runtime/printer/nests.h"

/* A negative size is a fault. */
void tile_nest_start(Printer *p, TileNest *nest, const IsaOperand *sizes)
{
    nest->rank = sizes->count;
    nest->tensor_count = 0;
    for (int d = 0; d < nest->rank; d++) {
        NestDim *dim = &nest->dims[d];
        *dim = (NestDim){term_assume(facts_read(p, sizes->items[d]), 0, MAX_ELEMENTS)};
        for (int t = 0; t < FACTORS_MAX_INPUTS; t++)
            dim->strides[t] = term_number(0);
    }
}

void tile_nest_add(Printer *p, TileNest *nest, int index, const IsaOperand *tensor, int first)
{
    for (int d = 0; d < nest->rank; d++)
        nest->dims[d].strides[index] = term_mul(&p->w, facts_read(p, tensor->items[first + d]),
                                                term_number(dtype_size(tensor->dtype)));
    nest->tensor_count = (int)max_i64(nest->tensor_count, index + 1);
}

static bool continues(Printer *p, const TileNest *nest, const NestDim *outer, const NestDim *inner)
{
    bool joins = !outer->is_padded && !inner->is_padded;
    for (int t = 0; t < nest->tensor_count && joins; t++) {
        Term span = term_mul(&p->w, inner->strides[t], inner->size);
        joins = term_is_number(span) && term_equals(outer->strides[t], span.bounds.least);
    }
    return joins;
}

void tile_nest_simplify(Printer *p, TileNest *nest)
{
    int rank = 0;
    for (int d = 0; d < nest->rank; d++) {
        NestDim dim = nest->dims[d];
        if (term_equals(dim.size, 1) && !dim.is_padded)
            continue;
        if (rank && continues(p, nest, &nest->dims[rank - 1], &dim))
            dim.size = term_mul(&p->w, nest->dims[--rank].size, dim.size);
        nest->dims[rank++] = dim;
    }
    nest->rank = (int)max_i64(rank, 1);
    if (!rank)
        nest->dims[0] = (NestDim){term_number(1)};
    for (int t = 0; t < FACTORS_MAX_INPUTS && !rank; t++)
        nest->dims[0].strides[t] = term_number(0);
}

Term tile_nest_count(Printer *p, const TileNest *nest)
{
    Term count = term_number(1);
    for (int d = 0; d < nest->rank; d++)
        count = term_mul(&p->w, count, nest->dims[d].size);
    return count;
}

NestPoint tile_nest_locate(Printer *p, const TileNest *nest, NestIndex index)
{
    Writer *w = &p->w;
    NestPoint point = {{{{0}}}};
    if (!nest->rank)
        return point;
    int last = nest->rank - 1;
    int zeros = (int)min_i64(index.base.bounds.zeros, nest->dims[last].size.bounds.zeros);
    if (index.small.bounds.most >> min_i64(zeros, 62))
        index = (NestIndex){nest_index_sum(p, index), term_number(0)};
    Term rest = index.base;
    for (int d = last; d > 0; d--) {
        Term size = term_max(w, nest->dims[d].size, term_number(1)); /* the nest may be empty */
        point.at[d] = term_rem(w, rest, size);
        rest = term_div(w, rest, size);
    }
    point.at[0] = rest;
    point.at[last] = term_add(w, point.at[last], index.small);
    return point;
}

Term tile_nest_offset(Printer *p, const TileNest *nest, int tensor, const NestPoint *point,
                      Term start)
{
    Term offset = term_number(0);
    for (int d = 0; d < nest->rank; d++)
        offset =
            term_add(&p->w, offset, term_mul(&p->w, point->at[d], nest->dims[d].strides[tensor]));
    return term_add(&p->w, start, offset);
}

bool tile_nest_rows_align(const TileNest *nest, int tensor, int64_t bytes)
{
    for (int d = 0; d < nest->rank - 1; d++) {
        if (!term_is_aligned(nest->dims[d].strides[tensor], bytes))
            return false;
    }
    return true;
}

bool tile_nest_has_runs(const TileNest *nest, int tensor, int64_t count, int64_t size)
{
    const NestDim *last = tile_nest_last(nest);
    return term_equals(last->strides[tensor], size) &&
           (nest->rank == 1 || term_is_aligned(last->size, count)) &&
           tile_nest_rows_align(nest, tensor, count * size);
}
