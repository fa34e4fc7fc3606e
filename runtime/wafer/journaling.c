/* The engine shares values between cores and works on boxes of them. This takes those apart. */
#include "runtime/wafer/journaling.h"

static uint32_t writer_of(const CoreGrid *grid, const int *coordinates)
{
    CorePlace place = grid_core_at(grid, coordinates);
    return (uint32_t)place.y << 16 | (uint32_t)place.x;
}

typedef struct {
    Journal *journal;
    const Order *order;
} Result;

/* The nest is that of one core. */
static bool note_core(void *context, SheetNest *nest)
{
    const Result *result = context;
    const Order *order = result->order;
    const Piece *piece = nest->piece;
    const OrderTensor *tensor = &order->tensors[ORDER_RESULT];
    JournalTile tile = {tensor->space, writer_of(&order->rectangle->grid, piece->box.low),
                        piece->addresses[ORDER_RESULT].first, tensor->strides};
    Shape reach = piece_reach(order, piece, ORDER_RESULT);
    if (order->opcode != WAFER_MULTICAST || piece->box.low[order->dimension] != order->root)
        journal_tile(result->journal, tile, &reach, nest->views);
    return !error_failed(&result->journal->error);
}

static bool note_piece(Result *result, const Piece *piece, const Sheet *sheet)
{
    uint32_t wide = box_wide_dims(&piece->box);
    if (!wide)
        return sheets_visit_piece(result->order, piece, 0, sheet, 1, note_core, result);
    for (int d = __builtin_ctz(wide), i = piece->box.low[d]; i < piece->box.high[d]; i++) {
        Piece slice = piece_slice(result->order, piece, d, i);
        if (!note_piece(result, &slice, sheet))
            return false;
    }
    return true;
}

void wafer_journal_result(const Conductor *conductor, const Order *order, const Sheet *sheet)
{
    Result result = {conductor->launch->journal, order};
    bool goes_on = journal_wants(result.journal, order->instruction);
    for (int p = 0; p < order->piece_count && goes_on; p++)
        goes_on = note_piece(&result, &order->pieces[p], sheet);
}

static void note_register(Journal *journal, const CoreRegisters *registers, int number)
{
    CoreBox all = box_of_grid(registers->grid);
    int at[GRID_RANK] = {0};
    for (bool more = journal->has_registers; more; more = box_next(&all, box_wide_dims(&all), at)) {
        int64_t value = value_at(registers, registers->values[number], at);
        journal_integer(journal, writer_of(registers->grid, at), number, value);
    }
}

bool wafer_journal_step(const Conductor *conductor, const Rectangle *rectangle, int instruction,
                        Error *error)
{
    Journal *journal = conductor->launch->journal;
    if (!journal_wants(journal, instruction))
        return true;
    int result = operand_result_register(&conductor->plan->program->code.items[instruction]);
    if (result >= 0 && rectangle) {
        const Progress *progress = &conductor->progress[conductor_index_of(conductor, rectangle)];
        note_register(journal, &progress->state->registers, result);
    } else if (result >= 0) {
        journal_integer(journal, JOURNAL_NOBODY, result, conductor->registers[result]);
    }
    uint32_t agent = rectangle ? (uint32_t)rectangle->start : JOURNAL_NOBODY;
    return journal_step(journal, (JournalStep){instruction, .agent = agent}, error);
}
