#include "passes/chain.h"

#include <stdlib.h>

enum { UNSPREAD = BAND_WHOLE - 1 };

static const IrNode *node_of(const Chain *chain, IrValue value)
{
    return chain->list->users.nodes[value];
}

/* A view that is read through can be had as soon as its input, and a concat as soon as its parts.
 */
bool chain_prepare(Chain *chain, const KernelList *list, Arena *arena)
{
    chain->list = list;
    chain->makers = ARENA_NEW(arena, int, list->users.count);
    chain->places = ARENA_NEW(arena, int, list->users.count);
    if (!chain->makers || !chain->places)
        return false;
    for (IrValue v = 0; v < list->users.count; v++)
        chain->makers[v] = -1;
    for (int k = 0; k < list->kernels.count; k++) {
        const ListedKernel *kernel = &list->kernels.items[k];
        chain->makers[kernel->position] = k;
        for (int m = 0; m < kernel->member_count; m++) {
            if (!ir_has_trait(node_of(chain, kernel->members[m]), IR_VIEW))
                chain->makers[kernel->members[m]] = k;
        }
    }
    for (IrValue v = 0; v < list->users.count; v++) {
        const IrNode *node = node_of(chain, v);
        for (int i = 0; i < node->input_count; i++)
            chain->makers[v] = (int)max_i64(chain->makers[v], chain->makers[node->inputs[i]]);
    }
    return true;
}

Link *chain_link(Chain *chain, IrValue value)
{
    int place = chain->places[value];
    bool is_link = place < chain->count && chain->links[place].value == value;
    return is_link && chain->makers[value] >= chain->first_kernel ? &chain->links[place] : NULL;
}

static void start_after(Chain *chain, IrValue value)
{
    chain->first_kernel = (int)max_i64(chain->first_kernel, chain->makers[value] + 1);
}

static int latest_first(const void *a, const void *b)
{
    return ((const Link *)b)->value - ((const Link *)a)->value;
}

static void add_inputs(Chain *chain, IrValue value)
{
    const IrNode *node = node_of(chain, value);
    const int *stretches = chain->list->users.stretches;
    if (node->input_count > CHAIN_MAX_KERNELS || ir_has_trait(node, IR_CONTROL) ||
        stretches[value] != stretches[chain->links[0].value])
        start_after(chain, value);
    for (int i = 0; i < node->input_count && chain_link(chain, value); i++) {
        IrValue input = node->inputs[i];
        Link *link = chain_link(chain, input);
        if (link) {
            link->uses++;
        } else if (chain->count == CHAIN_MAX_LINKS) {
            start_after(chain, input);
        } else if (chain->makers[input] >= chain->first_kernel) {
            chain->places[input] = chain->count;
            chain->links[chain->count++] = (Link){input, 1};
        }
    }
}

void chain_gather(Chain *chain, IrValue exit, int first_kernel)
{
    chain->first_kernel = first_kernel;
    chain->count = 1;
    chain->links[chain->places[exit] = 0] = (Link){exit};
    for (int i = 0; i < chain->count; i++)
        add_inputs(chain, chain->links[i].value);
    qsort(chain->links, (size_t)chain->count, sizeof(Link), latest_first);
    for (int i = 0; i < chain->count; i++) {
        const Link *link = &chain->links[i];
        chain->places[link->value] = i;
        if (i && link->uses != users_count(&chain->list->users, link->value))
            start_after(chain, link->value);
    }
}

/* False if the link cannot give both that and what it gives already. */
static bool widen(Link *link, Band band)
{
    Band *own = &link->band;
    if (own->axis == UNSPREAD)
        *own = band;
    own->start = min_i64(own->start, band.start);
    own->end = max_i64(own->end, band.end);
    return own->axis == band.axis && band.axis != BAND_WHOLE;
}

int chain_spread(Chain *chain, Band of_exit)
{
    int first = chain->first_kernel;
    for (int i = 0; i < chain->count; i++)
        chain->links[i].band = i ? (Band){UNSPREAD} : of_exit;
    for (const Link *link = chain->links; link < chain->links + chain->count; link++) {
        const IrNode *node = node_of(chain, link->value);
        for (int i = 0; i < node->input_count && chain->makers[link->value] >= first; i++) {
            Band band;
            Link *input = chain_link(chain, node->inputs[i]);
            if (!band_of_input(chain->list->users.nodes, node, link->band, i, &band))
                first = chain->makers[link->value] + 1;
            else if (input && !widen(input, band))
                first = (int)max_i64(first, chain->makers[input->value] + 1);
        }
    }
    return first;
}

static void emit_link(Chain *chain, Rebuild *r, Link *link)
{
    const IrNode *node = r->old[link->value];
    IrValue inputs[CHAIN_MAX_KERNELS];
    r->b.origins = (IrOrigins){0};
    for (int i = 0; i < node->input_count; i++) {
        Band band;
        band_of_input(r->old, node, link->band, i, &band);
        const Link *input = chain_link(chain, node->inputs[i]);
        inputs[i] = input ? input->emitted : r->values[node->inputs[i]];
        if (band.axis != BAND_WHOLE)
            inputs[i] = ir_slice_axis(&r->b, inputs[i], band.axis,
                                      band.start - (input ? input->band.start : 0),
                                      band.end - band.start, 1);
    }
    link->emitted = band_emit(&r->b, r->old, node, link->band, link->done, inputs);
    link->done = link->band.end;
}

IrValue chain_emit(Chain *chain, Rebuild *r, int axis, int64_t rows)
{
    int64_t extent = r->old[chain->links[0].value]->type.shape.dims[axis];
    IrValue *parts = ARENA_NEW(&r->b.graph->arena, IrValue, ceil_div(extent, rows));
    int count = 0;
    if (!parts) {
        error_no_memory(r->b.error);
        return IR_NONE;
    }
    for (int64_t start = 0; start < extent; start += rows) {
        chain_spread(chain, (Band){axis, start, min_i64(start + rows, extent)});
        for (int i = chain->count - 1; i >= 0; i--) {
            if (chain_link(chain, chain->links[i].value))
                emit_link(chain, r, &chain->links[i]);
        }
        parts[count++] = chain->links[0].emitted;
    }
    r->b.origins = (IrOrigins){0};
    return ir_concat(&r->b, parts, count, axis);
}
