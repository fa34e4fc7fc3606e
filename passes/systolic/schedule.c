/* Schedule: lets a kernel's units run at the same time.
 *
 * A buffer that one unit fills and another reads becomes a channel with two semaphores:
 *
 *     producer:  wait(empty)  write  signal(full)
 *     consumer:  wait(full)   read   signal(empty)
 *
 * `empty` starts at the number of copies, so with two the producer works one tile ahead. The
 * sequencer runs ahead of the queues, so no loop needs peeling. Every wait follows its signal in
 * program order, so there can be no deadlock. A kernel of another form stays as it is. */
#include "passes/systolic/systolic.h"

enum { COPIES = 2, MAX_CHANNELS = 128 };

/* The statements of one unit that use a buffer, at the depth of its `fresh`. */
typedef struct {
    TileUnit unit;
    int first, last;
} Span;

typedef struct {
    int buffer;
    Span producer, consumer;
    bool repeats; /* it is filled more than once */
} Channel;

typedef struct {
    int count;
    Channel items[MAX_CHANNELS];
} Channels;

static bool writes(const TileStatement *statement, int buffer)
{
    return tile_ref_count(statement) && statement->refs[0].kind == REF_BUFFER &&
           statement->refs[0].index == buffer;
}

/* Records a use by the statement at `at`, which lies within the statements `first` to `last`. */
static bool add_use(Channel *channel, const TileStatement *at, int first, int last)
{
    TileUnit unit = tile_op_info[at->op].unit;
    bool produces = channel->producer.unit == UNIT_NONE || channel->producer.unit == unit;
    Span *span = produces ? &channel->producer : &channel->consumer;
    if (span->unit == UNIT_NONE)
        *span = (Span){unit, first};
    span->last = last;
    return span->unit == unit && (produces || !writes(at, channel->buffer));
}

/* Finds who uses a buffer. False unless that is one unit, or two that take turns after one `fresh`.
 */
static bool find_channel(const TileKernel *kernel, Channel *channel)
{
    const TileStatement *statements = kernel->statements.items;
    int fresh_count = 0, fresh_depth = -1, first = 0, last = 0;
    bool is_open = false, strays = false;
    for (int i = 0, depth = 0; i < kernel->statements.count; i++) {
        if (is_open && depth == fresh_depth) {
            is_open = statements[i].op != TILE_END;
            first = i;
            last = statements[i].op == TILE_FOR ? tile_loop_end(kernel, i) : i;
        }
        depth += (statements[i].op == TILE_FOR) - (statements[i].op == TILE_END);
        if (!tile_mentions(&statements[i], channel->buffer))
            continue;
        if (statements[i].op == TILE_FRESH) {
            fresh_count++, fresh_depth = depth, is_open = true;
        } else if (add_use(channel, &statements[i], first, last)) {
            strays |= !is_open;
        } else {
            return false;
        }
    }
    channel->repeats = fresh_depth > 0;
    return channel->consumer.unit == UNIT_NONE ||
           (fresh_count == 1 && !strays && channel->producer.last < channel->consumer.first);
}

/* The two transfer units must not meet in one tensor, since nothing here would order them. */
static bool reads_what_it_stores(const TileKernel *kernel)
{
    const TileStatement *begin = kernel->statements.items, *end = begin + kernel->statements.count;
    for (const TileStatement *store = begin; store < end; store++) {
        for (const TileStatement *other = begin; store->op == TILE_STORE && other < end; other++) {
            const TileRef *ref = tile_tensor_ref(other);
            if (ref && other->op != TILE_STORE && ref->index == store->refs[0].index)
                return true;
        }
    }
    return false;
}

static bool find_channels(const TileKernel *kernel, Channels *channels)
{
    channels->count = 0;
    for (int buffer = 0; buffer < kernel->buffers.count; buffer++) {
        Channel channel = {buffer};
        if (kernel->buffers.items[buffer].address != TILE_UNPLANNED ||
            !find_channel(kernel, &channel) || channels->count == MAX_CHANNELS)
            return false;
        if (channel.consumer.unit != UNIT_NONE)
            channels->items[channels->count++] = channel;
    }
    return !reads_what_it_stores(kernel);
}

static void double_buffers(TileKernel *kernel, const Channels *channels, const Target *target)
{
    for (const Channel *channel = channels->items; channel < channels->items + channels->count;
         channel++) {
        TileBuffer *buffer = &kernel->buffers.items[channel->buffer];
        int before = buffer->copies;
        buffer->copies = channel->repeats && before < COPIES ? COPIES : before;
        if (tile_kernel_bytes(kernel, buffer->memory) > pass_capacity_bytes(target, buffer->memory))
            buffer->copies = before;
    }
}

static void emit_sync(TileBuilder *b, TileOp op, TileUnit unit, int semaphore, int count)
{
    tile_emit(b, &(TileStatement){
                     op, .unit = unit,
                     .lists = {TILE_ONE(tile_number(semaphore)), TILE_ONE(tile_number(count))}});
}

/* Channel c has the semaphores 2c (full) and 2c + 1 (empty). */
static void emit_waits(TileBuilder *b, const Channels *channels, int statement)
{
    for (int c = 0; c < channels->count; c++) {
        const Channel *channel = &channels->items[c];
        if (channel->producer.first == statement && channel->repeats)
            emit_sync(b, TILE_WAIT, channel->producer.unit, 2 * c + 1, 1);
        if (channel->consumer.first == statement)
            emit_sync(b, TILE_WAIT, channel->consumer.unit, 2 * c, 1);
    }
}

static void emit_signals(TileBuilder *b, const Channels *channels, int statement)
{
    for (int c = 0; c < channels->count; c++) {
        const Channel *channel = &channels->items[c];
        if (channel->producer.last == statement)
            emit_sync(b, TILE_SIGNAL, channel->producer.unit, 2 * c, 1);
        if (channel->consumer.last == statement && channel->repeats)
            emit_sync(b, TILE_SIGNAL, channel->consumer.unit, 2 * c + 1, 1);
    }
}

/* Hands out the empty copies at the start, or takes them back at the end, which leaves every
 * semaphore at zero for the next kernel. */
static void emit_credits(TileBuilder *b, TileOp op, const TileKernel *kernel,
                         const Channels *channels)
{
    for (int c = 0; c < channels->count; c++) {
        const Channel *channel = &channels->items[c];
        if (channel->repeats)
            emit_sync(b, op, (op == TILE_SIGNAL ? channel->consumer : channel->producer).unit,
                      2 * c + 1, kernel->buffers.items[channel->buffer].copies);
    }
}

static void add_semaphores(TileKernel *kernel, const Channels *channels, TileBuilder *b)
{
    kernel->is_overlapped = true;
    emit_credits(b, TILE_SIGNAL, kernel, channels);
    for (int i = 0; i < kernel->statements.count; i++) {
        emit_waits(b, channels, i);
        if (!ARRAY_PUSH(b->arena, b->statements, kernel->statements.items[i]))
            error_no_memory(b->error);
        emit_signals(b, channels, i);
    }
    emit_credits(b, TILE_WAIT, kernel, channels);
    if (!ARRAY_KEEP(b->arena, &kernel->statements, b->statements))
        error_no_memory(b->error);
}

bool systolic_schedule(TileProgram *program, const Target *target, Arena *arena, Error *error)
{
    TileStatements draft = {0};
    TileBuilder b = {arena, &draft, error};
    for (int k = 0; k < program->kernels.count && !error_failed(error); k++) {
        TileKernel *kernel = &program->kernels.items[k];
        Channels channels;
        if (!kernel->is_overlapped && find_channels(kernel, &channels)) {
            double_buffers(kernel, &channels, target);
            add_semaphores(kernel, &channels, &b);
        }
    }
    return !error_failed(error);
}
