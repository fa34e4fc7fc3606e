/* One walk over the statements finds the flows, and checks what the backend relies on. */
#include "passes/wafer/flows.h"

_Static_assert((int)TILE_MAX_CORE_LOOPS <= (int)WAFER_MAX_GRID_RANK &&
                   (int)TILE_MAX_PLACED_COPIES <= (int)WAFER_MAX_COPIES,
               "the instruction set has room for whatever the tile IR allows");

CoreGrid wafer_kernel_grid(const TileKernel *kernel)
{
    const TilePlace *place = &kernel->place;
    CoreGrid grid = {{(int)place->x, (int)place->y}, (int)place->width, tile_core_loops(kernel)};
    for (int l = 0; l < grid.rank; l++)
        grid.counts[l] = (int)tile_loop_turns(&kernel->statements.items[l]);
    return grid;
}

bool wafer_loop_varies(const TileKernel *kernel, const TileStatement *loop)
{
    const TileExpr *end = loop->lists[0].items;
    return end->count ? kernel->statements.items[end->terms->loop].most : end->turn.factor;
}

int64_t wafer_loop_turns(const TileKernel *kernel, const TileStatement *loop)
{
    const TileExpr *end = loop->lists[0].items;
    if (!end->count)
        return tile_loop_turns(loop);
    return ceil_div(kernel->statements.items[end->terms->loop].lists[1].items->constant,
                    loop->lists[1].items->constant);
}

static bool follows_even_loop(const TileKernel *kernel, const TileExpr *offset)
{
    bool does = false;
    for (int i = 0; i < offset->count; i++)
        does |= kernel->statements.items[offset->terms[i].loop].is_even;
    return does;
}

bool wafer_is_resident(const TileProgram *program, const TileKernel *kernel, int buffer)
{
    int preloads = 0, writes = 0, claims = 0;
    for (int s = 0, depth = -tile_core_loops(kernel); s < kernel->statements.count; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        depth += (statement->op == TILE_FOR) - (statement->op == TILE_END);
        if (!tile_ref_count(statement) || statement->refs[0].kind != REF_BUFFER ||
            statement->refs[0].index != buffer)
            continue;
        *(statement->op == TILE_FRESH ? &claims : &writes) += 1;
        preloads += statement->op == TILE_LOAD && depth == 0 &&
                    program->tensors.items[statement->refs[1].index].kind == TILE_CONSTANT &&
                    !follows_even_loop(kernel, &statement->refs[1].offset);
    }
    return !kernel->place.is_streamed && preloads == 1 && writes == 1 && claims <= 1 &&
           kernel->buffers.items[buffer].copies == 1;
}

const TileStatement *wafer_hold(const TileProgram *program, const TileKernel *kernel)
{
    if (!kernel->statements.count)
        return NULL;
    const TileStatement *first = &kernel->statements.items[tile_core_loops(kernel)];
    const TileTensor *loaded =
        first->op == TILE_LOAD ? &program->tensors.items[first->refs[1].index] : NULL;
    return loaded && loaded->kind == TILE_INPUT && loaded->state ? first : NULL;
}

int wafer_find_holder(const TileProgram *program, const TileKernel *kernel, int start)
{
    const TileStatement *own = wafer_hold(program, kernel);
    for (int k = start; own && k < program->kernels.count; k++) {
        const TileStatement *other = wafer_hold(program, &program->kernels.items[k]);
        if (other && other->refs[1].index == own->refs[1].index)
            return k;
    }
    return -1;
}

/* NULL unless the statement stores from the buffer, for some reader. */
static const TensorFlow *flow_from(const Flows *flows, const TileStatement *statement, int buffer)
{
    if (statement->op != TILE_STORE || statement->refs[1].index != buffer)
        return NULL;
    const TensorFlow *flow = &flows->tensors[statement->refs[0].index];
    return flow->readers.count ? flow : NULL;
}

int flows_last_reader(const Flows *flows, const TileKernel *kernel, int buffer)
{
    int last = -1;
    for (int s = 0; s < kernel->statements.count; s++) {
        const TensorFlow *flow = flow_from(flows, &kernel->statements.items[s], buffer);
        if (flow)
            last = (int)max_i64(
                last, tile_extend_life(flows->nesting, flow->writers.items->kernel,
                                       flow->readers.items[flow->readers.count - 1].kernel));
    }
    return last;
}

bool flows_turn_back(const Flows *flows, const TileKernel *kernel, int index, int buffer)
{
    for (int s = 0; s < kernel->statements.count; s++) {
        const TensorFlow *flow = flow_from(flows, &kernel->statements.items[s], buffer);
        if (flow && flow->readers.items->is_kept && flow->readers.items->kernel <= index)
            return true;
    }
    return false;
}

const Reader *flows_reader(const Flows *flows, int tensor, int kernel)
{
    const Reader *found = flows->tensors[tensor].readers.items;
    while (found->kernel != kernel)
        found++;
    return found;
}

typedef struct {
    Flows *flows;
    const TileProgram *program;
    Arena *arena;
    int channel_count;
    int mark;                 /* the latest, or -1 */
    int exchange;             /* the latest in the kernel, or -1 */
    bool *is_stored_in_tiles; /* by tensor */
} Finder;

static const char *check_loop(const TileKernel *kernel, const TileStatement *loop)
{
    const TileExpr *end = loop->lists[0].items;
    bool is_block = end->count == 1 && !end->constant && end->terms->is_count &&
                    end->terms->factor == 1 && end->terms->loop < tile_core_loops(kernel);
    return (is_block && !end->turn.factor) ||
                   (!end->count && (end->constant > 0 || end->turn.factor))
               ? NULL
               : "a loop ends at a positive number, at a length, or at the `n` of a loop over "
                 "cores";
}

static const char *check_state(const TileProgram *program, const TileKernel *kernel,
                               const TileStatement *transfer)
{
    const TileTensor *tensors = program->tensors.items,
                     *tensor = &tensors[tile_tensor_ref(transfer)->index];
    const TileStatement *hold = wafer_hold(program, kernel);
    if (!tensor->state || transfer == hold ||
        (tensor->kind == TILE_OUTPUT && transfer->op != TILE_STORE))
        return NULL;
    return transfer->op == TILE_STORE && hold && transfer->refs[1].index == hold->refs[0].index &&
                   tensors[hold->refs[1].index].state == tensor->state
               ? NULL
               : "a state's input is loaded only by a kernel's first statement, and its output is "
                 "stored only from that buffer";
}

/* The rounds of a load in a loop that a length ends. */
enum { SOME_ROUNDS = 0 };

static const char *add_reader(Finder *f, int kernel, int tensor, int64_t rounds, bool *ok)
{
    TensorFlow *flow = &f->flows->tensors[tensor];
    TileTensorKind kind = f->program->tensors.items[tensor].kind;
    if (kind == TILE_INPUT || kind == TILE_CONSTANT || flow->is_received)
        return NULL;
    const Writer *last = flow->writers.count ? &flow->writers.items[flow->writers.count - 1] : NULL;
    if (!last || (last->kernel == kernel && last->statement > f->exchange) ||
        f->is_stored_in_tiles[tensor])
        return "a tensor that is loaded is stored by earlier kernels or before an exchange, once "
               "by each kernel, outside its loops over tiles";
    bool is_kept = flow->writers.items->kernel < f->mark;
    if (is_kept && last->kernel > f->mark)
        return "a tensor that is stored on both sides of a mark is loaded only after another";
    if (!flow->readers.count || flow->readers.items[flow->readers.count - 1].kernel != kernel)
        *ok = ARRAY_PUSH(f->arena, &flow->readers,
                         (Reader){kernel, f->channel_count++, .is_kept = is_kept});
    if (*ok) {
        flow->readers.items[flow->readers.count - 1].rounds += rounds;
        flow->readers.items[flow->readers.count - 1].releases |= rounds == SOME_ROUNDS;
    }
    return NULL;
}

static const char *add_writer(Finder *f, Writer writer, int tensor, bool is_in_tiles, bool *ok)
{
    TensorFlow *flow = &f->flows->tensors[tensor];
    f->is_stored_in_tiles[tensor] |=
        is_in_tiles || (flow->writers.count &&
                        flow->writers.items[flow->writers.count - 1].kernel == writer.kernel);
    *ok = ARRAY_PUSH(f->arena, &flow->writers, writer);
    return flow->readers.count && !flow->readers.items->is_kept
               ? "a tensor is stored before any kernel loads it, unless a loop carries it"
               : NULL;
}

static bool walk_kernel(Finder *f, int k, Error *error)
{
    const TileKernel *kernel = &f->program->kernels.items[k];
    int64_t rounds[TILE_MAX_LOOPS + 1] = {1};
    int cores = tile_core_loops(kernel);
    bool ok = true;
    f->exchange = -1;
    for (int s = cores, depth = 0; s < kernel->statements.count - cores && ok; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        const char *problem = NULL;
        switch (statement->op) {
        case TILE_FOR:
            problem = check_loop(kernel, statement);
            if (!problem && (__builtin_mul_overflow(rounds[depth],
                                                    wafer_loop_varies(kernel, statement)
                                                        ? SOME_ROUNDS
                                                        : wafer_loop_turns(kernel, statement),
                                                    &rounds[depth + 1]) ||
                             rounds[depth + 1] > MAX_ELEMENTS))
                problem = "its loops have more than 2^40 turns";
            depth++;
            break;
        case TILE_END: depth--; break;
        case TILE_EXCHANGE: f->exchange = s; break;
        case TILE_LOAD:
        case TILE_LOAD_PART:
        case TILE_LOAD_PADDED:
            problem = add_reader(f, k, statement->refs[1].index, rounds[depth], &ok);
            break;
        case TILE_STORE:
            problem = add_writer(f, (Writer){k, s}, statement->refs[0].index, depth > 0, &ok);
            break;
        case TILE_GATHER:
        case TILE_SIGNAL:
        case TILE_WAIT: problem = "there is no such statement"; break;
        default: break;
        }
        if (!problem && tile_tensor_ref(statement))
            problem = check_state(f->program, kernel, statement);
        if (problem)
            return error_set(error, ERROR_INPUT, "statement %d: %s: on a mesh, %s", s,
                             tile_op_info[statement->op].name, problem);
    }
    for (int b = 0; b < kernel->buffers.count && ok; b++) {
        if (kernel->buffers.items[b].memory != TILE_SCRATCHPAD)
            return error_set(error, ERROR_INPUT, "$%d: on a mesh, buffers lie in the scratchpad",
                             b);
    }
    return ok || error_no_memory(error);
}

static bool walk_mark(Finder *f, int k, Error *error)
{
    TileMark mark = f->program->kernels.items[k].mark;
    bool ok = f->flows->has_marks = true;
    f->mark = k;
    if (tile_mark_is_link(mark))
        f->flows->tensors[mark.source].is_sent = f->flows->tensors[mark.result].is_received = true;
    const char *problem = tile_mark_has_flag(mark) ? add_reader(f, k, mark.flag, 1, &ok) : NULL;
    return problem ? error_set(error, ERROR_INPUT, "on a mesh, %s", problem)
                   : ok || error_no_memory(error);
}

/* Those that hold one state count as one. A kernel that lies beyond any mesh is refused later. */
static bool any_meet(const TileProgram *program, Error *error)
{
    enum { SIDE = TARGET_MAX_MESH_SIDE };
    Arena arena = {0};
    bool *is_taken = ARENA_NEW(&arena, bool, SIDE *SIDE), meet = false;
    for (int k = 0; is_taken && k < program->kernels.count && !meet; k++) {
        if (wafer_find_holder(program, &program->kernels.items[k], k + 1) >= 0)
            continue;
        CoreGrid grid = wafer_kernel_grid(&program->kernels.items[k]);
        for (int n = 0, count = grid.width ? grid_core_count(&grid) : 0; n < count && !meet; n++) {
            CorePlace core = grid_place(&grid, n);
            if (core.x >= SIDE || core.y >= SIDE)
                break;
            meet = is_taken[core.y * SIDE + core.x];
            is_taken[core.y * SIDE + core.x] = true;
        }
    }
    arena_free(&arena);
    return is_taken ? meet : error_no_memory(error);
}

bool flows_find(Flows *flows, const TileProgram *program, Arena *arena, Error *error)
{
    Finder f = {flows, program, arena, .mark = -1,
                .is_stored_in_tiles = ARENA_NEW(arena, bool, program->tensors.count)};
    *flows = (Flows){ARENA_NEW(arena, TensorFlow, program->tensors.count),
                     tile_find_nesting(program, arena)};
    if (!flows->tensors || !flows->nesting || !f.is_stored_in_tiles)
        return error_no_memory(error);
    for (int k = 0; k < program->kernels.count; k++) {
        if (!(program->kernels.items[k].mark.kind ? walk_mark : walk_kernel)(&f, k, error))
            return error_prefix(error, "kernel %d", k);
    }
    flows->takes_turns = any_meet(program, error);
    return !error_failed(error);
}
