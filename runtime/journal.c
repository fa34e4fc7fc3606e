/* Cuts tiles into writes, and joins adjacent bytes up to a word. */
#include "runtime/journal.h"

static void deliver(Journal *journal, const JournalWrite *write)
{
    if (!error_failed(&journal->error))
        journal->hooks->write(journal->context, write, &journal->error);
}

static void close_write(Journal *journal)
{
    if (journal->open.size_bytes)
        deliver(journal, &journal->open);
    journal->open = (JournalWrite){0};
}

void journal_bytes(Journal *journal, Space space, uint32_t writer, int64_t address,
                   const void *bytes, int64_t size_bytes)
{
    JournalWrite *open = &journal->open;
    for (int64_t i = 0; i < size_bytes; i++, address++) {
        if (open->place != (int)space || open->writer != writer ||
            open->address + open->size_bytes != address || address % JOURNAL_WORD_BYTES == 0) {
            close_write(journal);
            *open = (JournalWrite){(int)space, writer, address};
        }
        open->data |= (uint64_t)((const uint8_t *)bytes)[i] << 8 * open->size_bytes++;
    }
}

/* A nest whose addresses rise along each dimension, with the longest steps first. */
typedef struct {
    Shape nest;
    int64_t address, offset; /* of the first element, in the machine and in the host */
    int64_t steps[MAX_RANK], host_steps[MAX_RANK];
} Walk;

static void add_dimension(Walk *walk, int64_t count, int64_t step, int64_t host_step)
{
    if (step < 0) {
        walk->address += (count - 1) * step;
        walk->offset += (count - 1) * host_step;
        step = -step;
        host_step = -host_step;
    }
    int at = walk->nest.rank++;
    for (; at > 0 && walk->steps[at - 1] < step; at--) {
        walk->nest.dims[at] = walk->nest.dims[at - 1];
        walk->steps[at] = walk->steps[at - 1];
        walk->host_steps[at] = walk->host_steps[at - 1];
    }
    walk->nest.dims[at] = count;
    walk->steps[at] = step;
    walk->host_steps[at] = host_step;
}

void journal_tile(Journal *journal, JournalTile tile, const Shape *nest, const View *values)
{
    if (shape_elements(nest) == 0)
        return;
    int64_t size = dtype_size(values->dtype), index[MAX_RANK] = {0};
    Walk walk = {.address = tile.address};
    for (int d = 0; d < nest->rank; d++)
        if (nest->dims[d] > 1 && tile.strides[d])
            add_dimension(&walk, nest->dims[d], tile.strides[d] * size, values->strides[d] * size);
    int rank = walk.nest.rank;
    for (bool more = true; more && !error_failed(&journal->error);
         more = shape_next(&walk.nest, rank, index)) {
        int64_t offset = walk.offset + strided_offset(walk.host_steps, rank, index);
        journal_bytes(journal, tile.space, tile.writer,
                      walk.address + strided_offset(walk.steps, rank, index),
                      (const char *)values->data + offset, size);
    }
}

void journal_register(Journal *journal, JournalWrite write)
{
    close_write(journal);
    if (journal->has_registers)
        deliver(journal, &write);
}

void journal_integer(Journal *journal, uint32_t writer, int number, int64_t value)
{
    journal_register(
        journal, (JournalWrite){JOURNAL_REGISTER, writer, number, sizeof value, (uint64_t)value});
}

bool journal_step(Journal *journal, JournalStep step, Error *error)
{
    close_write(journal);
    if (!error_failed(&journal->error))
        return journal->hooks->step(journal->context, &step, error);
    error_copy(error, &journal->error);
    error_clear(&journal->error);
    return false;
}
