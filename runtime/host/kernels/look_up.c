/* A row of a gather whose index changes with each element, as in a table of a function's values. */
#include "runtime/host/kernels/lanes.h"

enum { CHUNK = 256 };

/* Makes negative indices count from the start. False if any is out of range. */
static bool read_indices(int32_t *to, const char *from, int64_t count, int32_t limit)
{
    VecInt bad = {0};
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        VecInt index = (VecInt)load_first(from + i * 4, min_i64(VEC_LANES, count - i));
        index += (index >> 31) & limit;
        bad |= (VecBits)index >= (uint32_t)limit;
        vec_store(to + i, (Vec)index);
    }
    return !vec_any(bad);
}

ALWAYS_INLINE void move_elements(int64_t size, char *to, const char *table, int64_t step,
                                 const int32_t *indices, int64_t count)
{
    enum { GROUP = 8 };
    int64_t i = 0;
    for (; i + GROUP <= count; i += GROUP) {
        UNROLLED
        for (int j = 0; j < GROUP; j++)
            memmove(to + (i + j) * size, table + indices[i + j] * step * size, (size_t)size);
    }
    for (; i < count; i++)
        memmove(to + i * size, table + indices[i] * step * size, (size_t)size);
}

int64_t SIMD_NAME(kernel_look_up)(const LookUp *row)
{
    int32_t indices[CHUNK];
    const int64_t size = row->size, step = row->step;
    for (int64_t done = 0; done < row->count; done += CHUNK) {
        int64_t count = min_i64(CHUNK, row->count - done);
        if (!read_indices(indices, row->indices + done * 4, count, row->limit))
            return done;
        char *to = row->result + done * size;
        if (size == 1 && step == 1)
            move_elements(1, to, row->table, 1, indices, count);
        else if (size == 1)
            move_elements(1, to, row->table, step, indices, count);
        else if (size == 2)
            move_elements(2, to, row->table, step, indices, count);
        else if (size == 4)
            move_elements(4, to, row->table, step, indices, count);
        else
            move_elements(8, to, row->table, step, indices, count);
    }
    return row->count;
}
