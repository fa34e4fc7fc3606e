/* The wafer backend. A kernel is one rectangle's program, whose grid is its loops over cores. A
 * load becomes a preload, a hold, a transfer from the host or a receive, by where its tensor lies.
 * A store becomes a send to each reader, and for an output that is no state a transfer to the host.
 */
#include "compiler/backend.h"

#include <inttypes.h>

#include "compiler/marks.h"
#include "compiler/wafer/demand.h"
#include "compiler/wafer/lowering.h"
#include "compiler/wafer/routing.h"
#include "runtime/wafer/floor_plan.h"
#include "targets/wafer_cost.h"

static const IntegerOpcodes integers = {WAFER_ADD, WAFER_SUB, WAFER_MIN, WAFER_MUL_ADD};

static IsaOperand number(int64_t value)
{
    return (IsaOperand){emitter_number(value)};
}

static void claim(Lowering *l, int index)
{
    const TileBuffer *buffer = &l->e.kernel->buffers.items[index];
    IsaValue address = emitter_number(buffer->address),
             bytes = emitter_number(tile_buffer_copy_bytes(buffer));
    if (wafer_is_resident(l->e.tiles, l->e.kernel, index))
        EMIT(&l->e, WAFER_RESIDENT, address, bytes);
    else if (wafer_holds_state(l->e.tiles, l->e.kernel, index))
        EMIT(&l->e, WAFER_STATE, address, bytes);
    else
        EMIT(&l->e, WAFER_BUFFER, address, bytes, emitter_number(buffer->copies));
}

/* No run has begun by then, so it is of the greatest lengths. */
static void lower_preload(Lowering *l, const TileStatement *load, uint32_t demand)
{
    Among working = l->working;
    EmitterLoop loops[WAFER_MAX_GRID_RANK];
    memcpy(loops, l->e.loops, sizeof loops);
    lowering_widen(l, load);
    for (int d = 0; d < l->grid.rank; d++)
        demand |= (uint32_t)l->lasts[d].is_register << d;
    lowering_choose_cores(l, demand);
    TileStatement widest = *load;
    TileExpr sizes[MAX_RANK];
    for (int d = 0; d < load->lists[0].count; d++) {
        sizes[d] = load->lists[0].items[d];
        int length = tile_length_of(sizes[d].turn);
        if (length >= 0)
            sizes[d].constant +=
                sizes[d].turn.factor * l->e.program->entries.items->lengths.items[length].most;
        sizes[d].turn = (TileTurn){0};
    }
    widest.lists[0].items = sizes;
    IsaOperand operands[ISA_MAX_OPERANDS];
    l->e.names_messages = false;
    emitter_add(&l->e, WAFER_PRELOAD, operands, emitter_operands(&l->e, &widest, operands));
    l->working = working;
    memcpy(l->e.loops, loops, sizeof loops);
}

static void move_by(Lowering *l, IsaOperand *tensor, int dim, IsaValue indices)
{
    IsaValue moved = emitter_register(&l->e);
    EMIT(&l->e, WAFER_MUL_ADD, moved, indices,
         emitter_number(tensor->items[dim].number * dtype_size(tensor->dtype)), tensor->value);
    tensor->value = moved;
}

static bool takes_all(const TileStatement *load, int dim)
{
    const TileExpr *size = &load->lists[0].items[dim], *start = &load->lists[1].items[dim],
                   *count = &load->lists[2].items[dim];
    bool is_same = tile_is_number(start) && !start->constant && !size->turn.factor &&
                   !count->turn.factor && size->constant == count->constant &&
                   size->count == count->count;
    for (int i = 0; i < size->count && is_same; i++)
        is_same = size->terms[i].loop == count->terms[i].loop &&
                  size->terms[i].factor == count->terms[i].factor &&
                  size->terms[i].is_count == count->terms[i].is_count;
    return is_same;
}

/* Narrows the result, the source and the shape of a `load.part` to what each core takes. */
static void narrow_to_part(Lowering *l, const TileStatement *load, IsaOperand *operands)
{
    Emitter *e = &l->e;
    IsaValue sizes[MAX_RANK], zero = emitter_number(0);
    for (int d = 0; d < operands[2].count; d++) {
        sizes[d] = operands[2].items[d];
        if (takes_all(load, d))
            continue;
        IsaValue start = emitter_value(e, &load->lists[1].items[d], 1, zero);
        IsaValue end = emitter_value(e, &load->lists[2].items[d], 1, start);
        IsaValue low = emitter_register(e), size = emitter_register(e);
        EMIT(e, WAFER_MAX, low, start, zero);
        EMIT(e, WAFER_MIN, size, end, sizes[d]);
        EMIT(e, WAFER_SUB, size, size, low);
        EMIT(e, WAFER_MAX, size, size, zero);
        move_by(l, &operands[0], d, low);
        EMIT(e, WAFER_SUB, low, low, start);
        move_by(l, &operands[1], d, low);
        sizes[d] = size;
    }
    operands[2] = emitter_items(e, sizes, operands[2].count);
}

static void lower_load(Lowering *l, const TileStatement *load)
{
    const TensorFlow *flow = &l->flows->tensors[load->refs[1].index];
    bool is_padded = load->op == TILE_LOAD_PADDED;
    IsaOperand operands[ISA_MAX_OPERANDS];
    l->e.names_messages = flow->writers.count > 0;
    int count = emitter_operands(&l->e, load, operands);
    if (load == wafer_hold(l->e.tiles, l->e.kernel)) {
        emitter_add(&l->e, WAFER_HOLD, operands, count);
        return;
    }
    if (load->op == TILE_LOAD_PART && !error_failed(l->e.error))
        narrow_to_part(l, load, operands);
    operands[count++] = number(route_of_load(l->e.tiles, l->flows, l->e.kernel, load));
    if (flow->writers.count)
        operands[count++] = number(flows_reader(l->flows, load->refs[1].index, l->index)->channel);
    int opcode = flow->writers.count ? (is_padded ? WAFER_RECEIVE_PADDED : WAFER_RECEIVE)
                                     : (is_padded ? WAFER_IN_PADDED : WAFER_IN);
    emitter_add(&l->e, opcode, operands, count);
}

static void lower_store(Lowering *l, const TileStatement *store)
{
    const TensorFlow *flow = &l->flows->tensors[store->refs[0].index];
    IsaOperand operands[ISA_MAX_OPERANDS];
    l->e.names_messages = true;
    int count = flow->readers.count ? emitter_operands(&l->e, store, operands) : 0;
    for (int r = 0; r < flow->readers.count; r++) {
        operands[count] =
            number(flow->readers.items[r].releases ? MAX_ELEMENTS : flow->readers.items[r].rounds);
        operands[count + 1] = number(flow->readers.items[r].channel);
        emitter_add(&l->e, flow->readers.items[r].is_kept ? WAFER_SEND_KEPT : WAFER_SEND, operands,
                    count + 2);
    }
    const TileTensor *tensor = &l->e.tiles->tensors.items[store->refs[0].index];
    if (tensor->state || (tensor->kind != TILE_OUTPUT && !flow->is_sent))
        return;
    l->e.names_messages = false;
    count = emitter_operands(&l->e, store, operands);
    operands[count++] = number(route_of_edge(l->e.kernel));
    emitter_add(&l->e, WAFER_OUT, operands, count);
}

static void lower_combine(Lowering *l, const TileStatement *combine, uint32_t demand)
{
    int loop = (int)combine->lists[1].items->constant;
    IsaOperand operands[ISA_MAX_OPERANDS];
    lowering_choose_cores(l, demand | 1u << loop);
    int count = emitter_operands(&l->e, combine, operands);
    operands[count] = number(loop);
    int work = emitter_add(&l->e, WAFER_REDUCE + (int)combine->scalar_op, operands, count + 1);
    emitter_watch(&l->e, work, combine->watch);
    operands[count] = (IsaOperand){l->lasts[loop]};
    operands[count + 1] = number(loop);
    if (demand >> loop & 1)
        emitter_add(&l->e, WAFER_MULTICAST, operands, count + 2);
}

static void lower_vector(Lowering *l, const TileStatement *statement)
{
    static const int opcodes[TILE_OP_COUNT] = {
        EMITTER_VECTOR_OPCODES, [TILE_PICK] = WAFER_VECTOR_PICK,
        [TILE_MULTIPLY] = WAFER_MATRIX_MULTIPLY};
    IsaOperand operands[ISA_MAX_OPERANDS];
    int count = emitter_operands(&l->e, statement, operands);
    int work = emitter_add_statement(&l->e, opcodes[statement->op], statement, operands, count);
    emitter_watch(&l->e, work, statement->watch);
}

static void lower_statement(Lowering *l, int index)
{
    const TileStatement *statement = &l->e.kernel->statements.items[index];
    int first_free = l->e.next_register;
    switch (statement->op) {
    case TILE_FOR: lowering_open_loop(l, index); return;
    case TILE_END: lowering_close_loop(l); return;
    case TILE_EXCHANGE: break; /* a receive waits for its message anyway */
    case TILE_FRESH: claim(l, statement->refs[0].index); break;
    case TILE_COMBINE: lower_combine(l, statement, l->demand[index]); break;
    default:
        if (statement->op == TILE_LOAD &&
            wafer_is_resident(l->e.tiles, l->e.kernel, statement->refs[0].index)) {
            lower_preload(l, statement, l->demand[index]);
            break;
        }
        lowering_choose_cores(l, l->demand[index]);
        (statement->op == TILE_STORE  ? lower_store
         : tile_tensor_ref(statement) ? lower_load
                                      : lower_vector)(l, statement);
    }
    l->e.next_register = first_free;
}

/* A buffer whose first use is no `fresh` is claimed at the start. */
static void open_program(Lowering *l)
{
    const TileKernel *kernel = l->e.kernel;
    for (int d = 0; d < l->grid.rank; d++)
        l->working.high[d] = emitter_number(l->grid.counts[d]);
    l->chosen = l->working;
    l->knows_chosen = true;
    IsaOperand operands[] = {number(kernel->place.x), number(kernel->place.y),
                             number(kernel->place.width),
                             emitter_items(&l->e, l->working.high, l->grid.rank)};
    emitter_add(&l->e, kernel->place.is_streamed ? WAFER_CORES_STREAMED : WAFER_CORES, operands,
                COUNT_OF(operands));
    for (int b = 0; b < kernel->buffers.count; b++) {
        int s = 0;
        while (s < kernel->statements.count && !tile_mentions(&kernel->statements.items[s], b))
            s++;
        if (s < kernel->statements.count && kernel->statements.items[s].op != TILE_FRESH)
            claim(l, b);
    }
}

static bool loads(const TileStatement *statement, int tensor)
{
    return tile_op_info[statement->op].unit == UNIT_LOAD && statement->refs[1].index == tensor;
}

/* Each once, however many statements load it. */
static void release_channels(Lowering *l)
{
    const TileStatement *begin = l->e.kernel->statements.items,
                        *end = begin + l->e.kernel->statements.count;
    for (const TileStatement *load = begin; load < end; load++) {
        int tensor = tile_op_info[load->op].unit == UNIT_LOAD ? load->refs[1].index : -1;
        if (tensor < 0 || !l->flows->tensors[tensor].writers.count)
            continue;
        const Reader *reader = flows_reader(l->flows, tensor, l->index);
        const TileStatement *first = begin;
        while (!loads(first, tensor))
            first++;
        if (reader->releases && first == load)
            EMIT(&l->e, WAFER_RELEASE, emitter_number(reader->channel));
    }
}

static bool emit_kernel(const Linking *linking, const TileKernel *kernel, bool is_last,
                        ProgramTasks *tasks, Error *error)
{
    (void)tasks;
    Lowering l = {.flows = linking->survey, .grid = wafer_kernel_grid(kernel)};
    if (!emitter_start(&l.e, linking->program, &integers, linking->tiles, kernel, error))
        return false;
    if (kernel->place.width) {
        l.index = (int)(kernel - linking->tiles->kernels.items);
        if (!(l.demand = demand_find(kernel, &linking->program->arena)))
            return error_no_memory(error);
        open_program(&l);
        for (int s = 0; s < kernel->statements.count && !error_failed(error); s++)
            lower_statement(&l, s);
        release_channels(&l);
        emitter_add(&l.e, WAFER_END, NULL, 0);
    }
    if (is_last)
        emitter_add(&l.e, WAFER_HALT, NULL, 0);
    return !error_failed(error);
}

static bool emit_mark(Linking *linking, const TileKernel *kernel, Error *error)
{
    const Flows *flows = linking->survey;
    int index = (int)(kernel - linking->tiles->kernels.items);
    int channel = tile_mark_has_flag(kernel->mark)
                      ? flows_reader(flows, kernel->mark.flag, index)->channel
                      : 0;
    Emitter e;
    return emitter_start(&e, linking->program, &integers, linking->tiles, kernel, error) &&
           marks_emit_branches(&e, linking, WAFER_PEEK, number(channel));
}

static bool survey(Linking *linking, Error *error)
{
    Flows *flows = ARENA_NEW(&linking->program->arena, Flows, 1);
    linking->survey = flows;
    return flows ? flows_find(flows, linking->tiles, &linking->program->arena, error)
                 : error_no_memory(error);
}

static bool note_defects(Program *program, Arena *arena, Error *error)
{
    Mesh mesh;
    int64_t cores = target_core_count(&program->target);
    return mesh_build(&mesh, &program->target, arena, error) &&
           (mesh.live_cores == cores ||
            backend_note(program, error,
                         "%" PRId64 " of the %" PRId64
                         " cores %s dead, which leaves a logical mesh of %dx%d",
                         cores - mesh.live_cores, cores,
                         cores - mesh.live_cores == 1 ? "is" : "are", mesh.width, mesh.height));
}

/* Those that hold some of the constants, as in "hbm and the host". */
static void name_stores(Text *text, const Program *program)
{
    int64_t held[WAFER_STORE_COUNT], left = max_i64(program_chip_constant_bytes(program), 1);
    wafer_locate(&program->target, 0, left, held);
    for (int store = 0, named = 0; left; store++) {
        if (!held[store])
            continue;
        left -= held[store];
        text_add(text, !named++ ? "" : left ? ", " : " and ");
        text_escape(text, store == WAFER_HOST ? "the host" : program->target.io.tiers[store].name);
    }
}

/* Each stage of a pipeline, and each entry that shares a state, is compiled on its own. Their notes
 * are merged only if they are the same. */
static bool is_compiled_whole(const Program *program)
{
    return !backend_module(program)->graph->system.stages.size &&
           !program->entries.items->states.count;
}

static bool note_turns(Program *program, const TileProgram *tiles, const Flows *flows, Error *error)
{
    bool is_streamed = false;
    for (int k = 0; k < tiles->kernels.count; k++)
        is_streamed |= tiles->kernels.items[k].place.is_streamed;
    if (flows->has_marks &&
        !backend_note(program, error, "the model %s, so inputs do not overlap",
                      program->chips > 1 ? "runs on several chips" : "branches or loops"))
        return false;
    if (!is_streamed)
        return !flows->takes_turns ||
               backend_note(
                   program, error,
                   "the kernels share cores, so they take turns and inputs do not overlap");
    Text size = {0}, stores = {0};
    name_stores(&stores, program);
    if (is_compiled_whole(program)) {
        text_add(&size, " (");
        text_bytes(&size, program_chip_constant_bytes(program));
        text_add(&size, ")");
    }
    bool ok = backend_note(program, error,
                           "the model does not stay on the mesh: its weights%s and its code are "
                           "streamed from %s, layer by layer, for every input",
                           text_string(&size), text_string(&stores));
    text_free(&stores);
    text_free(&size);
    return ok;
}

static bool add_notes(const Linking *linking, Error *error)
{
    Arena arena = {0};
    bool ok = note_defects(linking->program, &arena, error) &&
              note_turns(linking->program, linking->tiles, linking->survey, error) &&
              (!target_has_matrix_unit(&linking->program->target) ||
               backend_note_missing_formats(linking->program, linking->tiles, "the lanes", error));
    arena_free(&arena);
    return ok;
}

/* Placement could only estimate the code. */
static bool check_memory(const Program *program, Error *error)
{
    FloorPlan plan;
    bool fits = floor_plan_make(&plan, program, program->entries.items, error);
    floor_plan_free(&plan);
    if (error->code == ERROR_EXECUTION)
        error->code = ERROR_UNSUPPORTED;
    return fits;
}

const Backend wafer_backend = {emit_kernel, emit_mark, add_notes, survey, check_memory};
