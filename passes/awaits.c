/* A chip waits for its transfers in the order in which it started them, so a kernel that needs one
 * exchange waits for all before that too. */
#include "passes/awaits.h"

#include "ir/collective.h"

typedef struct {
    const TileProgram *program;
    Arena *arena;
    ARRAY(TileKernel) kernels;
    int oldest;      /* no exchange before this kernel of the program is open */
    int64_t pending; /* the sends and receives of those that are */
} Inserter;

static int64_t transfers_of(const TileKernel *kernel)
{
    return kernel->mark.kind == MARK_EXCHANGE ? 2 * (int64_t)ir_move_count(kernel->mark.lists) : 0;
}

static bool needs(const TileKernel *kernel, TileMark exchange)
{
    if (kernel->mark.kind)
        return kernel->mark.kind != MARK_EXCHANGE || kernel->mark.source == exchange.result;
    for (int s = 0; s < kernel->statements.count; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        for (int r = 0; r < tile_ref_count(statement); r++) {
            const TileRef *ref = &statement->refs[r];
            if (ref->kind == REF_TENSOR &&
                (ref->index == exchange.result || (!r && ref->index == exchange.source)))
                return true;
        }
    }
    return false;
}

/* The last tensor that a kernel stores, or -1. */
static int stored_tensor(const TileKernel *kernel)
{
    for (int s = kernel->statements.count - 1; s >= 0; s--) {
        if (kernel->statements.items[s].op == TILE_STORE)
            return kernel->statements.items[s].refs[0].index;
    }
    return -1;
}

/* On a mesh no mark may stand between the kernels that store the parts of one tensor. */
static int end_of_run(const TileProgram *program, int first)
{
    const TileKernel *kernels = program->kernels.items;
    int end = first + 1;
    while (end < program->kernels.count && kernels[first].place.width &&
           stored_tensor(&kernels[end]) == stored_tensor(&kernels[first]))
        end++;
    return end;
}

/* One past the newest open exchange that the kernels from `first` to before `end` need. */
static int find_needed(const Inserter *in, int first, int end)
{
    const TileKernel *kernels = in->program->kernels.items;
    for (int open = first - 1; open >= in->oldest; open--) {
        for (int k = first; k < end && transfers_of(&kernels[open]); k++) {
            TileMark mark = kernels[open].mark; /* a state is replaced under another name */
            if (in->program->tensors.items[mark.source].state || needs(&kernels[k], mark))
                return open + 1;
        }
    }
    return in->oldest;
}

static bool await_before(Inserter *in, int end)
{
    for (; in->oldest < end; in->oldest++) {
        TileKernel await = in->program->kernels.items[in->oldest];
        if (!transfers_of(&await))
            continue;
        await.mark.limit = in->pending -= transfers_of(&await);
        await.mark.kind = MARK_AWAIT;
        await.mark.lists = NULL;
        Text name = {0};
        text_format(&name, "%s (wait)", await.origins.count ? *await.origins.names : "exchange");
        if (!(await.name = text_keep(&name, in->arena)) ||
            !ARRAY_PUSH(in->arena, &in->kernels, await))
            return false;
    }
    return true;
}

bool awaits_insert(TileProgram *program, bool overlap, Arena *arena)
{
    Inserter in = {program, arena};
    for (int k = 0, end; k < program->kernels.count; k = end) {
        end = end_of_run(program, k);
        if (!await_before(&in, overlap && in.pending ? find_needed(&in, k, end) : k))
            return false;
        for (const TileKernel *kernel = program->kernels.items + k;
             kernel < program->kernels.items + end; kernel++) {
            in.pending += transfers_of(kernel);
            if (!ARRAY_PUSH(arena, &in.kernels, *kernel))
                return false;
        }
    }
    if (!await_before(&in, program->kernels.count))
        return false;
    program->kernels.items = in.kernels.items;
    program->kernels.count = program->kernels.capacity = in.kernels.count;
    return true;
}

/* The kernels of a stretch run side by side, so no place is used twice. */
int64_t awaits_place_in_host(TileProgram *program, int64_t start)
{
    for (int k = 0; k < program->kernels.count; k++) {
        TileMark mark = program->kernels.items[k].mark;
        for (int i = 0; i < 2 && tile_mark_is_link(mark); i++) {
            TileTensor *tensor = &program->tensors.items[i ? mark.result : mark.source];
            if (tensor->address != TILE_UNPLANNED)
                continue;
            tensor->address = start;
            start += round_up(tile_tensor_bytes(tensor), 64);
        }
    }
    return start;
}
