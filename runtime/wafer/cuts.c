/* Each dimension is cut on its own, since a value is a sum of terms for each. */
#include "runtime/wafer/cuts.h"

static bool *marks_of(const Cuts *cuts, int dim)
{
    return cuts->marks + cuts->registers->starts[dim];
}

static uint32_t take_in(Cuts *cuts, CoreValue value)
{
    uint32_t dims = value_dims_within(cuts->registers, value, &cuts->whole);
    for (uint32_t fresh = dims & ~cuts->dims; fresh; fresh &= fresh - 1) {
        int d = __builtin_ctz(fresh);
        memset(marks_of(cuts, d) + cuts->whole.low[d], 0, (size_t)box_size(&cuts->whole, d));
    }
    cuts->dims |= dims;
    return dims;
}

uint32_t cuts_make_constant(Cuts *cuts, CoreValue value)
{
    uint32_t dims = take_in(cuts, value);
    for (uint32_t rest = dims; rest; rest &= rest - 1) {
        int d = __builtin_ctz(rest);
        const uint64_t *terms = value_terms(cuts->registers, value, d);
        for (int i = cuts->whole.low[d] + 1; i < cuts->whole.high[d]; i++)
            marks_of(cuts, d)[i] |= terms[i] != terms[i - 1];
    }
    return dims;
}

uint32_t cuts_make_clamped(Cuts *cuts, CoreValue value, CoreValue most)
{
    uint32_t dims = take_in(cuts, value);
    if (!dims || __builtin_popcount(dims | take_in(cuts, most)) > 1)
        return cuts_make_constant(cuts, value);
    CoreBox at = cuts->whole;
    int64_t previous = 0;
    for (int d = __builtin_ctz(dims); at.low[d] < at.high[d]; at.low[d]++) {
        int64_t clamped = min_i64(max_i64(value_at(cuts->registers, value, at.low), 0),
                                  value_at(cuts->registers, most, at.low));
        marks_of(cuts, d)[at.low[d]] |= clamped != previous;
        previous = clamped;
    }
    return dims;
}

uint32_t cuts_make_even(Cuts *cuts, CoreValue value, int64_t unit, bool *is_even_throughout)
{
    uint32_t dims = take_in(cuts, value);
    *is_even_throughout = true;
    for (uint32_t rest = dims; rest; rest &= rest - 1) {
        int d = __builtin_ctz(rest), start = cuts->whole.low[d];
        const uint64_t *terms = value_terms(cuts->registers, value, d);
        for (int i = start + 1; i < cuts->whole.high[d]; i++) {
            uint64_t step = terms[i] - terms[i - 1];
            if (step % (uint64_t)unit == 0 && step == terms[start + 1] - terms[start])
                continue;
            marks_of(cuts, d)[start = i] = true;
            *is_even_throughout = false;
        }
    }
    return dims;
}

static void start_at(const Cuts *cuts, CoreBox *box, int dim, int low)
{
    box->low[dim] = low;
    for (box->high[dim] = low + 1;
         box->high[dim] < cuts->whole.high[dim] && !marks_of(cuts, dim)[box->high[dim]];)
        box->high[dim]++;
}

CoreBox cuts_first(const Cuts *cuts)
{
    CoreBox box = cuts->whole;
    for (int d = 0; d < GRID_RANK; d++) {
        if (dims_have(cuts->dims, d))
            start_at(cuts, &box, d, box.low[d]);
    }
    return box;
}

bool cuts_next(const Cuts *cuts, CoreBox *box)
{
    for (int d = GRID_RANK - 1; d >= 0; d--) {
        if (!dims_have(cuts->dims, d))
            continue;
        bool has_more = box->high[d] < cuts->whole.high[d];
        start_at(cuts, box, d, has_more ? box->high[d] : cuts->whole.low[d]);
        if (has_more)
            return true;
    }
    return false;
}

Ramp cuts_ramp(const Cuts *cuts, CoreValue value, const CoreBox *box, int64_t unit)
{
    Ramp ramp = {value_at(cuts->registers, value, box->low)};
    for (uint32_t dims = value.dims; dims; dims &= dims - 1) {
        int d = __builtin_ctz(dims);
        const uint64_t *terms = value_terms(cuts->registers, value, d) + box->low[d];
        ramp.steps[d] = box_size(box, d) > 1 ? (int64_t)(terms[1] - terms[0]) / unit : 0;
    }
    return ramp;
}
