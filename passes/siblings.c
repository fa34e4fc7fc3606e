/* Siblings: products that multiply one input by different weights become one, with the weights side
 * by side, and each old result a slice of its columns. The input is read once, one kernel starts in
 * place of several, and narrow products share the matrix unit's tiles. No bit changes.
 *
 * Their epilogues are merged as far as they can be. What is left of one, and what had fused with it
 * further on, becomes a kernel of its own, so an estimate decides which siblings take part. */
#include <math.h>

#include "ir/factors.h"
#include "ir/types.h"
#include "passes/epilogue.h"
#include "passes/estimate.h"
#include "passes/pass.h"
#include "passes/rewrite.h"
#include "support/table.h"

/* Estimates are rough, so a smaller share of the cycles is not worth the longer lifetimes. */
static const double least_gain = 0.02;
/* A kernel that only finishes a sibling overlaps with little, so it must clearly be worth it. */
static const double sequel_margin = 0.2;

typedef struct {
    int count;
    IrValue products[EPILOGUE_MAX_MERGED];
} Set;

typedef struct {
    const PassContext *context;
    Arena arena;
    Users users;
    ARRAY(Set) candidates;
    ARRAY(Set) chosen;
    int *merged;      /* for the first product of a chosen set, 1 + its index */
    bool *is_widened; /* for a concat that a merged product leads */
} Siblings;

static const IrNode *node_of(const Siblings *s, IrValue value)
{
    return s->users.nodes[value];
}

/* Whether an input of a product is a constant with an element for each column. If the device read
 * it elsewhere too, it would be in the program twice. */
static bool has_own_columns(const Siblings *s, const IrNode *product, int input)
{
    const IrNode *part = node_of(s, product->inputs[input]);
    const Shape *shape = &part->type.shape, *result = &product->type.shape;
    bool is_of_weights =
        input == 1 || (ir_input_side(product, input) == 1 &&
                       ir_scale_fields(product, input)[IR_SCALE_AXIS] == shape->rank - 2);
    const IrValue *users = users_of(&s->users, product->inputs[input]);
    int readers = 0;
    for (int i = 0; i < users_count(&s->users, product->inputs[input]); i++)
        readers += users[i] == USER_OUTPUT || !node_of(s, users[i])->is_constant;
    return is_of_weights && part->is_constant && readers == 1 &&
           shape->dims[shape->rank - 1] == result->dims[result->rank - 1];
}

static bool is_candidate(const Siblings *s, const IrNode *node)
{
    if ((node->op != IR_MATMUL && node->op != IR_CONV) || node->is_constant ||
        ir_useful_share(node).whole ||
        (node->op == IR_CONV && node->attributes[IR_CONV_GROUPS].items[0] != 1))
        return false;
    for (int i = 1; i < node->input_count; i++) {
        if (!has_own_columns(s, node, i))
            return false;
    }
    const IrNode *weights = node_of(s, node->inputs[1]);
    return shape_elements(&node->type.shape) && shape_elements(&weights->type.shape) &&
           max_i64(shape_elements(&node->type.shape), shape_elements(&weights->type.shape)) <=
               MAX_ELEMENTS / EPILOGUE_MAX_MERGED;
}

/* Siblings differ only in the number of their columns. */
static void make_key(Text *key, const Siblings *s, IrValue value)
{
    const IrNode *node = node_of(s, value);
    int head[] = {node->op, node->inputs[0], s->users.stretches[value], node->input_count};
    key->length = 0;
    text_append(key, head, sizeof head);
    for (int i = 1; i < node->input_count; i++) {
        const IrType *type = &node_of(s, node->inputs[i])->type;
        text_append(key, &type->dtype, sizeof type->dtype);
        text_append(key, type->shape.dims, (size_t)(type->shape.rank - 1) * sizeof(int64_t));
    }
    for (const IrInts *list = node->attributes; list < node->attributes + IR_MAX_ATTRIBUTES; list++)
        text_append(key, list->items, (size_t)list->count * sizeof(int64_t));
}

static bool find_candidates(Siblings *s)
{
    Table open = {0};
    Text key = {0};
    bool ok = true;
    for (IrValue v = 0; v < s->users.count && ok; v++) {
        if (!is_candidate(s, node_of(s, v)) || users_count(&s->users, node_of(s, v)->inputs[0]) < 2)
            continue;
        make_key(&key, s, v);
        int64_t at = key.failed ? TABLE_MISSING : table_get(&open, key.data, key.length);
        Set *set = at == TABLE_MISSING ? NULL : &s->candidates.items[at];
        if (set && set->count < EPILOGUE_MAX_MERGED)
            set->products[set->count++] = v;
        else
            ok = !key.failed &&
                 table_put(&open, &s->arena, key.data, key.length, s->candidates.count) &&
                 ARRAY_PUSH(&s->arena, &s->candidates, (Set){1, {v}});
    }
    text_free(&key);
    return ok;
}

static double elements_of(const Siblings *s, IrValue value)
{
    return (double)shape_elements(&node_of(s, value)->type.shape);
}

static double bytes_of(const Siblings *s, IrValue value)
{
    return (double)ir_type_bytes(&node_of(s, value)->type);
}

/* The work that is fused after a value, if that is the result of a product. */
typedef struct {
    IrValue root; /* the value that its kernel stores; if it stores the first, IR_NONE */
    int ops;
} Sequel;

/* A concat, an output and a region are stored into, which a slice can only do by a copy. */
static Sequel find_sequel(const Siblings *s, const Epilogue *epilogue)
{
    enum { MOST_STEPS = 32 };
    Sequel sequel = {IR_NONE, epilogue->count - 1 - epilogue->reached};
    IrValue value = epilogue->members[epilogue->count - 1];
    sequel.root = sequel.ops ? value : IR_NONE;
    for (int step = 0; step < MOST_STEPS; step++) {
        IrValue user = users_sole(&s->users, value);
        const IrNode *node = user == IR_NONE ? NULL : node_of(s, user);
        if (users_last(&s->users, value) == USER_OUTPUT ||
            (node && (node->op == IR_CONCAT || ir_has_trait(node, IR_CONTROL))))
            sequel.root = value;
        if (!node || !ir_has_trait(node, IR_ELEMENTWISE | IR_VIEW) || node->op == IR_PAD ||
            node->op == IR_WINDOW)
            break;
        value = user;
        sequel.root = ir_has_trait(node, IR_ELEMENTWISE) ? value : sequel.root;
        sequel.ops += ir_has_trait(node, IR_ELEMENTWISE);
    }
    return sequel;
}

/* The concat whose columns start with a sibling's, or IR_NONE. With that sibling last, the merged
 * result can take its place, and the concat's readers skip the others' columns. */
static IrValue led_concat(const Siblings *s, const Epilogue *epilogue)
{
    IrValue value = epilogue_reached(epilogue), user = users_sole(&s->users, value);
    const Shape *shape = &node_of(s, value)->type.shape;
    const IrNode *concat = user == IR_NONE ? NULL : node_of(s, user);
    bool leads = concat && concat->op == IR_CONCAT && concat->inputs[0] == value &&
                 users_count(&s->users, value) == 1 &&
                 concat->attributes[0].items[0] == shape->rank - 1 &&
                 shape_equal(shape, &node_of(s, epilogue->members[0])->type.shape) &&
                 users_read_in_place(&s->users, user);
    return leads ? user : IR_NONE;
}

/* Aligns the epilogues, with one that leads a concat last. Returns that concat, or IR_NONE. */
static IrValue arrange(const Siblings *s, Epilogue *group, int count)
{
    epilogues_align(group, count, &s->users);
    int leader = 0;
    while (leader < count - 1 && led_concat(s, &group[leader]) == IR_NONE)
        leader++;
    Epilogue last = group[count - 1];
    group[count - 1] = group[leader];
    group[leader] = last;
    epilogues_align(group, count, &s->users); /* ties may now fall otherwise */
    return led_concat(s, &group[count - 1]);
}

/* Inputs and outputs lie in DRAM, however small they are. */
static void add_value(const Siblings *s, Work *work, IrValue value)
{
    if (node_of(s, value)->op == IR_INPUT || users_last(&s->users, value) == USER_OUTPUT)
        work->dram_bytes += bytes_of(s, value);
    else
        estimate_add_tensor(work, s->context->target, bytes_of(s, value));
}

static Work product_work(const Siblings *s, const Epilogue *group, int count)
{
    const IrNode *first = node_of(s, group->members[0]);
    Work work = {estimate_product_of(s->users.nodes, first)};
    double results = 0, result_bytes = 0;
    int ops = 0;
    work.product.sizes[ROLE_N] = 0;
    for (const Epilogue *e = group; e < group + count; e++) {
        const IrNode *node = node_of(s, e->members[0]);
        work.product.sizes[ROLE_N] += node->type.shape.dims[node->type.shape.rank - 1];
        work.dram_bytes += bytes_of(s, node->inputs[1]);
        results += elements_of(s, e->members[0]);
        result_bytes += bytes_of(s, epilogue_reached(e));
        ops = e->reached > ops ? e->reached : ops;
    }
    work.lane_operations = results * ops;
    add_value(s, &work, first->inputs[0]);
    estimate_add_tensor(&work, s->context->target, result_bytes);
    return work;
}

static double cycles_alone(const Siblings *s, const Epilogue *epilogue)
{
    Epilogue whole = *epilogue;
    whole.reached = whole.count - 1;
    Work work = product_work(s, &whole, 1);
    work.lane_operations += elements_of(s, whole.members[0]) * find_sequel(s, &whole).ops;
    return estimate_cycles(s->context->target, &work);
}

static double hidden_cycles(const Siblings *s)
{
    return s->context->will_overlap ? estimate_hidden_cycles(s->context->target) : 0;
}

/* The branches that fill a concat no longer overlap once they also read from it. */
static double cycles_merged(const Siblings *s, Epilogue *group, int count)
{
    const Target *target = s->context->target;
    IrValue concat = arrange(s, group, count);
    int finished = concat != IR_NONE;
    Work work = product_work(s, group, count), sequels[EPILOGUE_MAX_MERGED] = {0};
    IrValue roots[EPILOGUE_MAX_MERGED];
    for (int i = 0; i < count - finished; i++) {
        Sequel sequel = find_sequel(s, &group[i]);
        int kernel = 0;
        for (roots[i] = sequel.root; roots[kernel] != sequel.root;)
            kernel++;
        if (sequel.root == IR_NONE)
            continue;
        sequels[kernel].lane_operations += elements_of(s, group[i].members[0]) * sequel.ops;
        estimate_add_tensor(&sequels[kernel], target, bytes_of(s, epilogue_reached(&group[i])));
        if (kernel == i)
            add_value(s, &sequels[kernel], sequel.root);
    }
    double product = estimate_cycles(target, &work), cycles = product;
    cycles += finished ? hidden_cycles(s) * (node_of(s, concat)->input_count - 1) : 0;
    for (int i = 0; i < count; i++) {
        if (sequels[i].chip_bytes > 0)
            cycles += estimate_cycles(target, &sequels[i]) + sequel_margin * product;
    }
    return cycles;
}

typedef struct {
    uint32_t members; /* a bit for each sibling */
    double apart, merged;
} Choice;

static Choice weigh(const Siblings *s, const Epilogue *all, uint32_t members)
{
    Epilogue group[EPILOGUE_MAX_MERGED];
    Choice choice = {members};
    int count = 0;
    for (; members; members &= members - 1) {
        group[count] = all[__builtin_ctz(members)];
        choice.apart += cycles_alone(s, &group[count++]);
    }
    choice.apart -= hidden_cycles(s) * (count - 1);
    choice.merged = cycles_merged(s, group, count);
    return choice;
}

/* Starts from all of them, and leaves out one at a time: whichever the rest gain most without. */
static Choice choose_among(const Siblings *s, const Epilogue *all, uint32_t members)
{
    Choice best = weigh(s, all, members);
    while (__builtin_popcount(members) > 2) {
        Choice next = {.merged = INFINITY};
        for (uint32_t left = members; left; left &= left - 1) {
            Choice choice = weigh(s, all, members & ~(1u << __builtin_ctz(left)));
            if (!next.members || choice.apart - choice.merged > next.apart - next.merged)
                next = choice;
        }
        if (next.apart - next.merged > best.apart - best.merged)
            best = next;
        else if (best.apart > best.merged)
            break;
        members = next.members;
    }
    return best;
}

static bool needs_sequel(const Siblings *s, Epilogue *all, int count, int index)
{
    epilogues_align(all, count, &s->users);
    return find_sequel(s, &all[index]).root != IR_NONE;
}

static bool keep(Siblings *s, Set chosen)
{
    s->merged[chosen.products[0]] = s->chosen.count + 1;
    return ARRAY_PUSH(&s->arena, &s->chosen, chosen);
}

/* Entries that chose differently would each store the weights in their own way. */
static bool take_all(Siblings *s, const Set *set)
{
    if (set->count == 1)
        return true;
    pass_remark(s->context, node_of(s, set->products[0]),
                "is merged with %d of the products of the same input, in every entry",
                set->count - 1);
    return keep(s, *set);
}

static bool choose(Siblings *s, const Set *set)
{
    Epilogue all[EPILOGUE_MAX_MERGED];
    for (int i = 0; i < set->count; i++)
        epilogue_find(&all[i], &s->users, set->products[i]);
    uint32_t left = (uint32_t)low_bits(set->count);
    while (__builtin_popcount(left) > 1) {
        Choice choice = choose_among(s, all, left);
        if (choice.merged > choice.apart * (1 - least_gain))
            break;
        Set chosen = {0};
        for (uint32_t members = choice.members; members; members &= members - 1)
            chosen.products[chosen.count++] = set->products[__builtin_ctz(members)];
        if (!keep(s, chosen))
            return false;
        left &= ~choice.members;
        pass_remark(s->context, node_of(s, chosen.products[0]),
                    "is merged with %d of the products of the same input, for an estimated %.0f "
                    "cycles in place of %.0f",
                    chosen.count - 1, choice.merged, choice.apart);
    }
    for (; left && set->count > 1; left &= left - 1)
        pass_remark(s->context, node_of(s, set->products[__builtin_ctz(left)]),
                    "stays apart from the other products of its input: merging would %s",
                    needs_sequel(s, all, set->count, __builtin_ctz(left))
                        ? "take a further kernel, to finish its epilogue or copy its part out"
                        : "save too little");
    return true;
}

static void merge(const Siblings *s, Rebuild *r, const Set *set)
{
    const IrNode *first = node_of(s, set->products[0]);
    Epilogue group[EPILOGUE_MAX_MERGED];
    r->b.origins = (IrOrigins){0};
    for (int i = 0; i < set->count; i++) {
        epilogue_find(&group[i], &s->users, set->products[i]);
        ir_add_origins(&r->b, node_of(s, set->products[i])->origins);
    }
    IrValue concat = arrange(s, group, set->count);
    IrValue *inputs = rewrite_copy_inputs(&r->b, first);
    if (!inputs)
        return;
    inputs[0] = r->values[first->inputs[0]];
    for (int input = 1; input < first->input_count; input++) {
        IrValue parts[EPILOGUE_MAX_MERGED];
        for (int i = 0; i < set->count; i++)
            parts[i] = rebuild_value(r, node_of(s, group[i].members[0])->inputs[input]);
        inputs[input] = ir_concat(&r->b, parts, set->count, first->type.shape.rank - 1);
    }
    IrValue product = rewrite_with_inputs(&r->b, first, inputs);
    IrValue merged = epilogues_merge(group, set->count, &s->users, r, product);
    if (concat != IR_NONE) {
        r->values[node_of(s, concat)->inputs[0]] = merged;
        s->is_widened[concat] = true;
    }
}

static void copy_widened_concat(Rebuild *r, IrValue concat)
{
    const Shape *shape = &r->old[concat]->type.shape;
    int last = shape->rank - 1;
    rebuild_copy(r, concat);
    int64_t skipped = ir_dim(&r->b, r->values[concat], last) - shape->dims[last];
    r->b.origins = (IrOrigins){0};
    r->values[concat] =
        ir_slice_axis(&r->b, r->values[concat], last, skipped, shape->dims[last], 1);
}

static bool merge_all(Siblings *s, IrGraph *graph, Error *error)
{
    if (!users_find(&s->users, graph, &s->arena, error))
        return false;
    s->merged = ARENA_NEW(&s->arena, int, graph->nodes.count);
    s->is_widened = ARENA_NEW(&s->arena, bool, graph->nodes.count);
    bool ok = s->merged && s->is_widened && find_candidates(s);
    for (int i = 0; i < s->candidates.count && ok; i++)
        ok = (s->context->shared ? take_all : choose)(s, &s->candidates.items[i]);
    if (!ok || !s->chosen.count)
        return ok || error_no_memory(error);
    Rebuild r;
    if (!rebuild_start(&r, graph, error))
        return false;
    for (IrValue v = 0; v < r.old_count && !error_failed(error); v++) {
        if (s->merged[v])
            merge(s, &r, &s->chosen.items[s->merged[v] - 1]);
        else if (s->is_widened[v])
            copy_widened_concat(&r, v);
        else
            rebuild_copy(&r, v);
    }
    return rebuild_finish(&r);
}

bool pass_siblings(IrModule *module, const PassContext *context, Error *error)
{
    if (!estimate_knows(context->target) || context->stores_every_value)
        return true;
    Siblings siblings = {context};
    bool ok = merge_all(&siblings, module->graph, error);
    arena_free(&siblings.arena);
    return ok;
}
