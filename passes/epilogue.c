#include "passes/epilogue.h"

#include "passes/rewrite.h"

static int64_t columns_of(const IrNode *node)
{
    const Shape *shape = &node->type.shape;
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

/* -1 for a value that is no member. */
static int place_of(const Epilogue *e, IrValue value)
{
    int place = e->count - 1;
    while (place >= 0 && e->members[place] != value)
        place--;
    return place;
}

static IrValue next_user(const Epilogue *e, const Users *users)
{
    IrValue next = USER_OUTPUT;
    for (int m = 0; m < e->count; m++) {
        const IrValue *user = users_of(users, e->members[m]);
        const IrValue *end = user + users_count(users, e->members[m]);
        while (user < end && *user <= e->members[e->count - 1])
            user++;
        next = user < end && *user < next ? *user : next;
    }
    return next;
}

static bool may_join(const Epilogue *e, const Users *users, IrValue value)
{
    const IrNode *node = users->nodes[value], *last = users->nodes[e->members[e->count - 1]];
    int64_t columns = columns_of(users->nodes[e->members[0]]);
    if (users->stretches[value] != users->stretches[e->members[0]])
        return false;
    if (node->op == IR_RESHAPE)
        return e->stage_ends >> (e->count - 1) & 1 && users_count(users, node->inputs[0]) == 1;
    bool may = ir_has_trait(node, IR_ELEMENTWISE) && node->op != IR_COPY &&
               shape_equal(&node->type.shape, &last->type.shape);
    for (int i = 0; i < node->input_count && may; i++) {
        const IrNode *input = users->nodes[node->inputs[i]];
        int64_t elements = shape_elements(&input->type.shape);
        may = input->is_constant
                  ? elements == 1 || (elements == columns && columns_of(input) == columns)
                  : place_of(e, node->inputs[i]) >= 0;
    }
    return may;
}

void epilogue_find(Epilogue *e, const Users *users, IrValue product)
{
    *e = (Epilogue){1, {product}, 1};
    int open_uses = users_count(users, product);
    while (e->count < EPILOGUE_MAX_MEMBERS) {
        IrValue value = next_user(e, users);
        if (value == USER_OUTPUT || !may_join(e, users, value))
            break;
        const IrNode *node = users->nodes[value];
        for (int i = 0; i < node->input_count; i++)
            open_uses -= !users->nodes[node->inputs[i]]->is_constant;
        e->stage_ends |= (uint64_t)(open_uses == 0) << e->count;
        e->members[e->count++] = value;
        open_uses += users_count(users, value);
    }
    e->count = 64 - __builtin_clzll(e->stage_ends);
}

/* The number of members in the next stage, or 0 if there is none. */
static int stage_length(const Epilogue *e)
{
    uint64_t later = e->stage_ends >> (e->reached + 1);
    return later ? __builtin_ctzll(later) + 1 : 0;
}

static const IrNode *stage_node(const Epilogue *e, const Users *users, int index)
{
    return users->nodes[e->members[e->reached + 1 + index]];
}

/* 0 for the value that the stage starts from, 1 + the index of a member of it, or -1. */
static int stage_source(const Epilogue *e, IrValue input)
{
    int place = place_of(e, input);
    return place < 0 ? -1 : place - e->reached;
}

static bool stages_match(const Epilogue *a, const Epilogue *b, const Users *users)
{
    bool match = stage_length(a) == stage_length(b);
    for (int m = 0; m < stage_length(a) && match; m++) {
        const IrNode *x = stage_node(a, users, m), *y = stage_node(b, users, m);
        match = x->op == y->op && x->type.dtype == y->type.dtype;
        for (int i = 0; i < x->input_count && match; i++)
            match =
                stage_source(a, x->inputs[i]) == stage_source(b, y->inputs[i]) &&
                users->nodes[x->inputs[i]]->type.dtype == users->nodes[y->inputs[i]]->type.dtype;
    }
    return match;
}

/* Whether the next stage is one op that some constant turns into no op, and if so which. */
static bool find_neutral(const Epilogue *e, const Users *users, Scalar *neutral)
{
    if (stage_length(e) != 1)
        return false;
    const IrNode *node = stage_node(e, users, 0);
    DType dtype = node->type.dtype;
    switch (node->op) {
    case IR_ADD: *neutral = scalar_from_double(dtype, -0.0); break;
    case IR_SUB: *neutral = scalar_from_double(dtype, 0); break;
    case IR_MUL:
    case IR_DIV: *neutral = scalar_from_double(dtype, 1); break;
    case IR_MAX: *neutral = scalar_lowest(dtype); break;
    case IR_MIN: *neutral = scalar_highest(dtype); break;
    default: return false;
    }
    bool has_sides = node->op == IR_SUB || node->op == IR_DIV;
    return users->nodes[node->inputs[1]]->is_constant ||
           (!has_sides && users->nodes[node->inputs[0]]->is_constant);
}

/* A stage of the merged epilogue. */
typedef struct {
    const Epilogue *leader;
    uint32_t takers; /* a bit for each epilogue that has it */
    Scalar neutral;  /* for the others */
} Stage;

/* Reshapes are left for after the slices. Of the stages that not all have, the rarest goes first,
 * so that the others can catch up with one that is common. */
static bool next_stage(Epilogue *group, int count, const Users *users, Stage *best)
{
    for (Epilogue *e = group; e < group + count; e++) {
        while (stage_length(e) && stage_node(e, users, 0)->op == IR_RESHAPE)
            e->reached++;
    }
    *best = (Stage){0};
    for (const Epilogue *leader = group; leader < group + count; leader++) {
        Stage stage = {leader};
        for (int i = 0; i < count && stage_length(leader); i++)
            stage.takers |= (uint32_t)stages_match(leader, &group[i], users) << i;
        int takers = __builtin_popcount(stage.takers);
        if (takers == count) {
            *best = stage;
            break;
        }
        if (find_neutral(leader, users, &stage.neutral) &&
            (!best->leader || takers < __builtin_popcount(best->takers)))
            *best = stage;
    }
    return best->leader != NULL;
}

static void pass_stage(Epilogue *group, int count, const Stage *stage)
{
    for (int i = 0; i < count; i++)
        group[i].reached += stage->takers >> i & 1 ? stage_length(&group[i]) : 0;
}

void epilogues_align(Epilogue *group, int count, const Users *users)
{
    for (int i = 0; i < count; i++)
        group[i].reached = 0;
    for (Stage stage; next_stage(group, count, users, &stage);)
        pass_stage(group, count, &stage);
}

typedef struct {
    const Epilogue *group;
    int count;
    const Users *users;
    Rebuild *r;
} Merger;

/* One number if all have the same, otherwise one for each column. */
static IrValue merge_constants(const Merger *m, const Stage *stage, int member, int input)
{
    IrBuilder *b = &m->r->b;
    IrValue parts[EPILOGUE_MAX_MERGED];
    Scalar first, other;
    bool are_equal = true;
    for (int i = 0; i < m->count; i++) {
        parts[i] =
            stage->takers >> i & 1
                ? rebuild_value(m->r, stage_node(&m->group[i], m->users, member)->inputs[input])
                : ir_scalar(b, stage->neutral);
        are_equal = are_equal && ir_is_uniform(b, parts[i], i ? &other : &first) &&
                    (!i || other.bits == first.bits);
    }
    if (are_equal)
        return ir_scalar(b, first);
    for (int i = 0; i < m->count; i++) {
        IrValue row = ir_reshape(b, parts[i], SHAPE(ir_elements(b, parts[i])));
        parts[i] = ir_broadcast(b, row, SHAPE(columns_of(m->users->nodes[m->group[i].members[0]])));
    }
    return ir_concat(b, parts, m->count, 0);
}

static IrValue merge_stage(const Merger *m, const Stage *stage, IrValue x)
{
    IrBuilder *b = &m->r->b;
    IrValue values[EPILOGUE_MAX_MEMBERS] = {x};
    int length = stage_length(stage->leader);
    for (int member = 0; member < length; member++) {
        const IrNode *node = stage_node(stage->leader, m->users, member);
        IrValue inputs[SCALAR_MAX_OPERANDS];
        b->origins = (IrOrigins){0};
        for (int i = 0; i < m->count; i++) {
            if (stage->takers >> i & 1)
                ir_add_origins(&m->r->b, stage_node(&m->group[i], m->users, member)->origins);
        }
        for (int i = 0; i < node->input_count; i++) {
            int source = stage_source(stage->leader, node->inputs[i]);
            inputs[i] = source >= 0 ? values[source] : merge_constants(m, stage, member, i);
            if (ir_rank(b, inputs[i]))
                inputs[i] = ir_raise_rank(b, inputs[i], ir_rank(b, x));
        }
        values[1 + member] = rewrite_with_inputs(b, node, inputs);
    }
    return values[length];
}

IrValue epilogues_merge(Epilogue *group, int count, const Users *users, Rebuild *r, IrValue x)
{
    Merger merger = {group, count, users, r};
    for (int i = 0; i < count; i++)
        group[i].reached = 0;
    for (Stage stage; next_stage(group, count, users, &stage); pass_stage(group, count, &stage))
        x = merge_stage(&merger, &stage, x);
    int64_t starts[MAX_RANK] = {0}, steps[MAX_RANK];
    for (int d = 0; d < MAX_RANK; d++)
        steps[d] = 1;
    for (const Epilogue *e = group; e < group + count; e++) {
        const IrNode *product = users->nodes[e->members[0]];
        const IrNode *last = users->nodes[epilogue_reached(e)];
        r->b.origins = last->origins;
        IrValue part = ir_slice(&r->b, x, starts, steps, product->type.shape);
        part = ir_reshape(&r->b, part, last->type.shape);
        for (int m = 0; m <= e->reached; m++) /* only the last has other users */
            r->values[e->members[m]] = part;
        starts[product->type.shape.rank - 1] += columns_of(product);
    }
    return x;
}
