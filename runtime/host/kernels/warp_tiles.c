/* Copies of tiles, for which the offsets were worked out beforehand. */
#include "runtime/host/kernels/warp_lanes.h"

ALWAYS_INLINE void copy_sized(int bytes, const Pieces *pieces, char *to, const char *from)
{
    for (const Piece *piece = pieces->items, *end = piece + pieces->count; piece < end; piece++) {
        char *target = to + piece->to;
        const char *source = from + piece->from;
        if (bytes < VEC_BYTES)
            memcpy(target, source, (size_t)bytes);
        UNROLLED
        for (int i = 0; i + VEC_BYTES <= bytes; i += VEC_BYTES)
            vec_store(target + i, vec_load(source + i));
    }
}

void SIMD_NAME(warp_copy_pieces)(const Pieces *pieces, char *to, const char *from)
{
    switch (pieces->bytes) {
    case 64: copy_sized(64, pieces, to, from); break;
    case 32: copy_sized(32, pieces, to, from); break;
    case 16: copy_sized(16, pieces, to, from); break;
    case 8: copy_sized(8, pieces, to, from); break;
    case 4: copy_sized(4, pieces, to, from); break;
    case 2: copy_sized(2, pieces, to, from); break;
    default: copy_sized(1, pieces, to, from); break;
    }
}

ALWAYS_INLINE void move_rows(bool stores, const TileRows *rows)
{
    const TileRows r = *rows;
    const int64_t whole = r.bytes & -VEC_BYTES, rest = (r.bytes - whole) / 4;
    for (int64_t row = 0; row < r.count; row++) {
        char *tile = r.tile + row * r.tile_step, *memory = displaced(r.memory, r.offsets[row]);
        char *to = stores ? memory : tile;
        const char *from = stores ? tile : memory;
        for (int64_t i = 0; i < whole; i += VEC_BYTES)
            vec_store(to + i, vec_load(from + i));
        if (rest)
            store_first(to + whole, load_first(from + whole, rest), rest);
    }
}

void SIMD_NAME(warp_load_rows)(const TileRows *rows)
{
    move_rows(false, rows);
}

void SIMD_NAME(warp_store_rows)(const TileRows *rows)
{
    move_rows(true, rows);
}
