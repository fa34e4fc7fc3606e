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

enum { MAX_CHANNELS = 128 };

/* The statements of one unit that use a buffer, at the depth of its `fresh`. */
typedef struct {
    TileUnit unit;
    int first, last;
} Span;

typedef struct {
    int buffer;
    Span producer, consumer;
    bool repeats;    /* it is filled more often than it has copies */
    bool has_pieces; /* both spans are loops over pieces, which are handed over one by one */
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

static bool is_loop_over_pieces(const TileKernel *kernel, Span span)
{
    const TileStatement *loop = &kernel->statements.items[span.first];
    return loop->op == TILE_FOR && loop->loop_kind == LOOP_PIECES &&
           tile_loop_end(kernel, span.first) == span.last;
}

/* Finds who uses a buffer. False unless that is one unit, or two that take turns after one `fresh`.
 */
static bool find_channel(const TileKernel *kernel, int64_t cores, Channel *channel)
{
    const TileStatement *statements = kernel->statements.items;
    int fresh_count = 0, fresh_depth = -1, fresh = 0, first = 0, last = 0;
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
            fresh_count++, fresh = i, fresh_depth = depth, is_open = true;
        } else if (add_use(channel, &statements[i], first, last)) {
            strays |= !is_open;
        } else {
            return false;
        }
    }
    int copies = kernel->buffers.items[channel->buffer].copies;
    channel->repeats = tile_count_runs(kernel, fresh, cores, copies + 1) > copies;
    channel->has_pieces = channel->consumer.unit != UNIT_NONE &&
                          is_loop_over_pieces(kernel, channel->producer) &&
                          is_loop_over_pieces(kernel, channel->consumer);
    return channel->consumer.unit == UNIT_NONE ||
           (fresh_count == 1 && !strays && channel->producer.last < channel->consumer.first);
}

static bool has_ref(const TileStatement *statement, const TileRef *tensor)
{
    for (int i = 0; i < tile_ref_count(statement); i++) {
        if (statement->refs[i].kind == REF_TENSOR && statement->refs[i].index == tensor->index)
            return true;
    }
    return false;
}

/* Two units must not meet in a tensor that one writes, since nothing here would order them. */
static bool reads_what_it_stores(const TileKernel *kernel)
{
    const TileStatement *begin = kernel->statements.items, *end = begin + kernel->statements.count;
    for (const TileStatement *store = begin; store < end; store++) {
        bool stores = tile_ref_count(store) && store->refs[0].kind == REF_TENSOR;
        for (const TileStatement *other = begin; stores && other < end; other++) {
            if (tile_op_info[other->op].unit != tile_op_info[store->op].unit &&
                has_ref(other, store->refs))
                return true;
        }
    }
    return false;
}

static bool find_channels(const TileKernel *kernel, int64_t cores, Channels *channels)
{
    channels->count = 0;
    for (int buffer = 0; buffer < kernel->buffers.count; buffer++) {
        Channel channel = {buffer};
        if (kernel->buffers.items[buffer].address != TILE_UNPLANNED ||
            !find_channel(kernel, cores, &channel) || channels->count == MAX_CHANNELS)
            return false;
        if (channel.consumer.unit != UNIT_NONE)
            channels->items[channels->count++] = channel;
    }
    return !reads_what_it_stores(kernel);
}

/* Channel c has the semaphores 2c (full) and 2c + 1 (empty). */
static void emit_waits(TileBuilder *b, const Channels *channels, int statement)
{
    for (int c = 0; c < channels->count; c++) {
        const Channel *channel = &channels->items[c];
        if (channel->producer.first == statement && channel->repeats)
            tile_emit_sync(b, TILE_WAIT, channel->producer.unit, 2 * c + 1, 1);
        if (channel->consumer.first + channel->has_pieces == statement)
            tile_emit_sync(b, TILE_WAIT, channel->consumer.unit, 2 * c, 1);
    }
}

static void emit_signals(TileBuilder *b, const Channels *channels, int statement)
{
    for (int c = 0; c < channels->count; c++) {
        const Channel *channel = &channels->items[c];
        if (channel->producer.last - channel->has_pieces == statement)
            tile_emit_sync(b, TILE_SIGNAL, channel->producer.unit, 2 * c, 1);
        if (channel->consumer.last == statement && channel->repeats)
            tile_emit_sync(b, TILE_SIGNAL, channel->consumer.unit, 2 * c + 1, 1);
    }
}

/* The load unit runs furthest ahead, so it hands out the empty copies. */
static void give_credits(TileBuilder *b, const TileKernel *kernel, const Channels *channels)
{
    for (int c = 0; c < channels->count; c++) {
        if (channels->items[c].repeats)
            tile_emit_sync(b, TILE_SIGNAL, UNIT_LOAD, 2 * c + 1,
                           kernel->buffers.items[channels->items[c].buffer].copies);
    }
}

/* Its consumer, unless that is the array: to wait for its own signal it would have to drain, while
 * the unit that takes its last result has waited for that already. But a core may have no result
 * of a tile that is loaded outside the dealt loop. */
static TileUnit last_to_hear(const TileKernel *kernel, const Channels *channels,
                             const Channel *channel)
{
    if (channel->producer.first < tile_dealt_loop(kernel))
        return channel->consumer.unit;
    for (int c = channels->count - 1; c >= 0 && channel->consumer.unit == UNIT_MATRIX; c--) {
        const Channel *result = &channels->items[c];
        if (result->producer.unit == UNIT_MATRIX &&
            result->producer.last >= channel->consumer.first)
            return result->consumer.unit;
    }
    return channel->consumer.unit;
}

/* Leaves every semaphore at zero for a later kernel. */
static void take_credits_back(TileBuilder *b, const TileKernel *kernel, const Channels *channels)
{
    for (int c = 0; c < channels->count; c++) {
        const Channel *channel = &channels->items[c];
        if (channel->repeats)
            tile_emit_sync(b, TILE_WAIT, last_to_hear(kernel, channels, channel), 2 * c + 1,
                           kernel->buffers.items[channel->buffer].copies);
    }
}

static void add_semaphores(TileKernel *kernel, const Channels *channels, TileBuilder *b)
{
    kernel->is_overlapped = true;
    give_credits(b, kernel, channels);
    for (int i = 0; i < kernel->statements.count; i++) {
        emit_waits(b, channels, i);
        if (!ARRAY_PUSH(b->arena, b->statements, kernel->statements.items[i]))
            error_no_memory(b->error);
        emit_signals(b, channels, i);
    }
    take_credits_back(b, kernel, channels);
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
        if (!kernel->is_overlapped && find_channels(kernel, target->cores.count, &channels))
            add_semaphores(kernel, &channels, &b);
    }
    return !error_failed(error);
}
