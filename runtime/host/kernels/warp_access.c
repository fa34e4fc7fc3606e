/* Loads and stores of lane registers.
 *
 * A vector of lanes moves in one go if its words are adjacent, or all one word. Accesses of four
 * words move as they lie, at any addresses, and are transposed into four registers. */
#include "runtime/host/kernels/warp_lanes.h"

static bool offsets_are_valid(const Warps *warps, const uint64_t *masks, const WarpAccess *access)
{
    const Warps w = *warps;
    const uint32_t low = (uint32_t)access->low, span = (uint32_t)access->high - low;
    VecBits too_far = {0}, seen = {0};
    for (int warp = 0; warp < w.count; warp++) {
        const uint32_t *offsets = w.words + warp * w.warp_words + access->offsets;
        for (int lane = 0; lane < w.width; lane += VEC_LANES) {
            VecBits distance = (VecBits)vec_load(offsets + lane) - low;
            if (masks[warp] != w.whole)
                distance &= (VecBits)lanes_of_bits(masks[warp] >> lane);
            too_far |= (VecBits)(distance > span);
            seen |= distance;
        }
    }
    return !any_bit_is_set(too_far |
                           (seen & (uint32_t)(access->count * access->element_bytes - 1)));
}

/* One vector of lanes. */
typedef struct {
    uintptr_t base;
    const uint32_t *offsets;
    uint32_t *row;
    int64_t width;
} Lanes;

ALWAYS_INLINE char *address_of(Lanes lanes, int lane)
{
    return (char *)(lanes.base + (uintptr_t)(int32_t)lanes.offsets[lane]);
}

ALWAYS_INLINE void move_lane(bool stores, int words, Lanes lanes, int lane)
{
    char *address = address_of(lanes, lane);
    UNROLLED
    for (int i = 0; i < words; i++) {
        if (stores)
            memcpy(address + i * 4, lanes.row + i * lanes.width + lane, 4);
        else
            memcpy(lanes.row + i * lanes.width + lane, address + i * 4, 4);
    }
}

/* Within each group of four lanes, interleaves the first or the second halves of `a` and `b`. */
ALWAYS_INLINE Vec interleave(Vec a, Vec b, bool second)
{
#if defined(VEC_X86)
    return second ? VEC_X86(unpackhi_ps)(a, b) : VEC_X86(unpacklo_ps)(a, b);
#elif defined(VEC_NEON)
    return second ? vzip2q_f32(a, b) : vzip1q_f32(a, b);
#else
    VecBits result;
    for (int i = 0; i < VEC_LANES; i++)
        result[i] = ((VecBits)(i % 2 ? b : a))[(i & -4) + 2 * second + i % 4 / 2];
    return (Vec)result;
#endif
}

/* Transposes the square that four vectors have in each group of four lanes. */
ALWAYS_INLINE void transpose_groups(Vec *v)
{
    Vec low[2] = {interleave(v[0], v[2], false), interleave(v[1], v[3], false)};
    Vec high[2] = {interleave(v[0], v[2], true), interleave(v[1], v[3], true)};
    v[0] = interleave(low[0], low[1], false);
    v[1] = interleave(low[0], low[1], true);
    v[2] = interleave(high[0], high[1], false);
    v[3] = interleave(high[0], high[1], true);
}

/* The four words of every fourth lane, from `first` on. */
ALWAYS_INLINE Vec load_quads(Lanes lanes, int first)
{
#define QUAD_OF(group) _mm_loadu_ps((const void *)address_of(lanes, first + 4 * (group)))
#if defined(VEC_X86) && VEC_LANES == 16
    Vec low = _mm512_insertf32x4(_mm512_broadcast_f32x4(QUAD_OF(0)), QUAD_OF(1), 1);
    return _mm512_insertf32x4(_mm512_insertf32x4(low, QUAD_OF(2), 2), QUAD_OF(3), 3);
#elif defined(VEC_X86) && VEC_LANES == 8
    return _mm256_set_m128(QUAD_OF(1), QUAD_OF(0));
#else
    Vec value;
    for (int lane = 0; lane < VEC_LANES; lane += 4)
        memcpy((char *)&value + lane * 4, address_of(lanes, first + lane), sizeof(Quad));
    return value;
#endif
}

ALWAYS_INLINE void move_quads(bool stores, Lanes lanes)
{
    Vec v[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        v[i] = stores ? vec_load(lanes.row + i * lanes.width) : load_quads(lanes, i);
    transpose_groups(v);
    if (stores) {
        UNROLLED
        for (int lane = 0; lane < VEC_LANES; lane++)
            memcpy(address_of(lanes, lane), (char *)&v[lane % 4] + lane / 4 * sizeof(Quad),
                   sizeof(Quad));
    } else {
        UNROLLED
        for (int i = 0; i < 4; i++)
            vec_store(lanes.row + i * lanes.width, v[i]);
    }
}

/* Every lane's address is read, whether its bit is set or not. */
ALWAYS_INLINE void load_some_quads(Lanes lanes, uint64_t bits)
{
    Vec loaded[4];
    move_quads(false, (Lanes){lanes.base, lanes.offsets, (uint32_t *)loaded, VEC_LANES});
    UNROLLED
    for (int i = 0; i < 4; i++)
        store_blended(lanes.row + i * lanes.width, loaded[i], bits);
}

/* Returns false, having done nothing, if the lanes are scattered. */
ALWAYS_INLINE bool move_run(bool stores, Lanes lanes)
{
    VecBits distance = (VecBits)vec_load(lanes.offsets) - lanes.offsets[0];
    /* Adjacent offsets that pass the largest i32 are not adjacent addresses. */
    if (!bits_of_lanes(distance != (VecBits)lane_numbers() * 4) &&
        (int32_t)lanes.offsets[0] <= INT32_MAX - VEC_BYTES) {
        if (stores)
            vec_store(address_of(lanes, 0), vec_load(lanes.row));
        else
            vec_store(lanes.row, vec_load(address_of(lanes, 0)));
        return true;
    }
    if (stores || bits_of_lanes(distance != 0))
        return false;
    vec_store(lanes.row, vec_broadcast(address_of(lanes, 0)));
    return true;
}

ALWAYS_INLINE void move_vector(bool stores, int words, Lanes lanes, uint64_t bits)
{
    if (words == 4 && !stores && bits && bits != ALL_LANES) {
        Vec offsets = blend_by_bits(bits, vec_load(lanes.offsets),
                                    vec_broadcast(lanes.offsets + __builtin_ctzll(bits)));
        uint32_t safe[VEC_LANES]; /* an idle lane reads where an active one does */
        vec_store(safe, offsets);
        load_some_quads((Lanes){lanes.base, safe, lanes.row, lanes.width}, bits);
    } else if (bits != ALL_LANES) {
        for (; bits; bits &= bits - 1)
            move_lane(stores, words, lanes, __builtin_ctzll(bits));
    } else if (words == 4) {
        move_quads(stores, lanes);
    } else if (words == 2 || !move_run(stores, lanes)) {
        UNROLLED
        for (int lane = 0; lane < VEC_LANES; lane++)
            move_lane(stores, words, lanes, lane);
    }
}

ALWAYS_INLINE void move_warps(bool stores, int words, const Warps *warps, const uint64_t *masks,
                              const WarpAccess *access)
{
    const Warps w = *warps;
    const WarpAccess a = *access;
    for (int warp = 0; warp < w.count; warp++) {
        uint32_t *own = w.words + warp * w.warp_words;
        uint64_t mask = masks[warp];
        for (int lane = 0; lane < w.width; lane += VEC_LANES)
            move_vector(stores, words,
                        (Lanes){a.base, own + a.offsets + lane, own + a.row + lane, w.width},
                        mask >> lane & ALL_LANES);
    }
}

/* Elements that fill only the low part of a register. */
ALWAYS_INLINE void move_narrow(bool stores, size_t size, const Warps *warps, const uint64_t *masks,
                               const WarpAccess *access)
{
    const Warps w = *warps;
    const WarpAccess a = *access;
    for (int warp = 0; warp < w.count; warp++) {
        uint32_t *own = w.words + warp * w.warp_words;
        Lanes lanes = {a.base, own + a.offsets, own + a.row, w.width};
        for (uint64_t bits = masks[warp]; bits; bits &= bits - 1) {
            char *address = address_of(lanes, __builtin_ctzll(bits));
            uint32_t *word = lanes.row + __builtin_ctzll(bits);
            for (int i = 0; i < a.count; i++, address += size, word += w.width) {
                uint32_t value = 0;
                memcpy(stores ? (void *)address : &value, stores ? (void *)word : address, size);
                if (!stores)
                    *word = value;
            }
        }
    }
}

/* Pairs of 16-bit elements move as words, each of which is two registers. */
ALWAYS_INLINE void move_pairs(bool stores, int words, Lanes lanes)
{
    VecBits pairs[4];
    UNROLLED
    for (int i = 0; i < words && stores; i++)
        pairs[i] = ((VecBits)vec_load(lanes.row + 2 * i * lanes.width) & UINT16_MAX) |
                   (VecBits)vec_load(lanes.row + (2 * i + 1) * lanes.width) << 16;
    move_vector(stores, words, (Lanes){lanes.base, lanes.offsets, (uint32_t *)pairs, VEC_LANES},
                ALL_LANES);
    UNROLLED
    for (int i = 0; i < words && !stores; i++) {
        vec_store(lanes.row + 2 * i * lanes.width, (Vec)(pairs[i] & UINT16_MAX));
        vec_store(lanes.row + (2 * i + 1) * lanes.width, (Vec)(pairs[i] >> 16));
    }
}

ALWAYS_INLINE void move_halves(bool stores, Lanes lanes)
{
    VecBits distance = (VecBits)vec_load(lanes.offsets) - lanes.offsets[0];
    bool is_run = !bits_of_lanes(distance != (VecBits)lane_numbers() * 2) &&
                  (int32_t)lanes.offsets[0] <= INT32_MAX - VEC_BYTES;
    if (is_run && stores)
        vec_store_halves(address_of(lanes, 0), (VecBits)vec_load(lanes.row) & UINT16_MAX);
    else if (is_run)
        vec_store(lanes.row, (Vec)vec_load_halves(address_of(lanes, 0)));
    UNROLLED
    for (int lane = 0; lane < VEC_LANES && !is_run; lane++) {
        uint16_t half = (uint16_t)lanes.row[lane];
        char *address = address_of(lanes, lane);
        memcpy(stores ? (void *)address : &half, stores ? (void *)&half : address, sizeof half);
        if (!stores)
            lanes.row[lane] = half;
    }
}

/* 16-bit elements. Only warps that are partly active go lane by lane. */
ALWAYS_INLINE void move_warps_of_halves(bool stores, const Warps *warps, const uint64_t *masks,
                                        const WarpAccess *access)
{
    const WarpAccess a = *access;
    Warps w = *warps;
    w.count = 1;
    for (int warp = 0; warp < warps->count; warp++, w.words += w.warp_words) {
        if (masks[warp] != w.whole) {
            move_narrow(stores, 2, &w, &masks[warp], access);
            continue;
        }
        for (int lane = 0; lane < w.width; lane += VEC_LANES) {
            Lanes lanes = {a.base, w.words + a.offsets + lane, w.words + a.row + lane, w.width};
            switch (a.count) {
            case 1: move_halves(stores, lanes); break;
            case 2: move_pairs(stores, 1, lanes); break;
            case 4: move_pairs(stores, 2, lanes); break;
            default: move_pairs(stores, 4, lanes); break;
            }
        }
    }
}

ALWAYS_INLINE bool move(bool stores, const Warps *warps, const uint64_t *masks,
                        const WarpAccess *access)
{
    if (!offsets_are_valid(warps, masks, access))
        return false;
    if (access->element_bytes == 1)
        move_narrow(stores, 1, warps, masks, access);
    else if (access->element_bytes == 2)
        move_warps_of_halves(stores, warps, masks, access);
    else if (access->count == 1)
        move_warps(stores, 1, warps, masks, access);
    else if (access->count == 2)
        move_warps(stores, 2, warps, masks, access);
    else
        move_warps(stores, 4, warps, masks, access);
    return true;
}

bool SIMD_NAME(warp_load)(const Warps *warps, const uint64_t *masks, const WarpAccess *access)
{
    return move(false, warps, masks, access);
}

bool SIMD_NAME(warp_store)(const Warps *warps, const uint64_t *masks, const WarpAccess *access)
{
    return move(true, warps, masks, access);
}

/* Each window starts at the lowest offset that no earlier one holds. */
static void find_windows(const uint32_t *offsets, uint32_t *picks, struct PatternWindows *windows)
{
    windows->count = 0;
    for (uint64_t left = ALL_LANES; left; left &= ~(uint64_t)windows->lanes[windows->count++]) {
        if (windows->count == min_i64(PATTERN_WINDOWS, VEC_LANES / 2 - 1)) {
            windows->count = 0;
            return;
        }
        int32_t start = INT32_MAX;
        for (uint64_t bits = left; bits; bits &= bits - 1)
            start = (int32_t)min_i64(start, (int32_t)offsets[__builtin_ctzll(bits)]);
        VecBits distance = (VecBits)vec_load(offsets) - (uint32_t)start;
        uint64_t held = bits_of_lanes(distance < VEC_BYTES) & left;
        store_blended(picks, (Vec)(distance / 4), held);
        windows->starts[windows->count] = start;
        windows->lanes[windows->count] = (uint16_t)held;
    }
}

__attribute__((noinline)) static void learn(WarpPattern *pattern, const uint32_t *offsets,
                                            int width)
{
    int32_t lowest = INT32_MAX, highest = INT32_MIN;
    uint32_t distances = 0;
    for (int lane = 0; lane < width; lane++) {
        lowest = (int32_t)min_i64(lowest, (int32_t)offsets[lane]);
        highest = (int32_t)max_i64(highest, (int32_t)offsets[lane]);
        distances |= offsets[lane] - offsets[0];
    }
    for (int lane = 0; lane < width; lane += VEC_LANES) {
        vec_store(pattern->offsets + lane, vec_load(offsets + lane));
        find_windows(offsets + lane, pattern->picks + lane, &pattern->windows[lane / VEC_LANES]);
    }
    pattern->is_learnt = true;
    pattern->lowest = lowest, pattern->highest = highest, pattern->distances = distances;
}

/* The same warp of so many blocks in a row. */
typedef struct {
    uint32_t *words;
    uintptr_t base;
    int64_t word_step, base_step;
    int count;
} Alike;

ALWAYS_INLINE bool are_same(const uint32_t *offsets, const uint32_t *others, int width)
{
    VecBits differences = {0};
    for (int lane = 0; lane < width; lane += VEC_LANES)
        differences |= (VecBits)vec_load(offsets + lane) ^ (VecBits)vec_load(others + lane);
    return !any_bit_is_set(differences);
}

ALWAYS_INLINE void pick_from_windows(Alike alike, int32_t row, const WarpPattern *pattern, int lane,
                                     uint64_t bits)
{
    const struct PatternWindows *windows = &pattern->windows[lane / VEC_LANES];
    const VecInt picks = (VecInt)vec_load(pattern->picks + lane);
    for (int i = 0, count = windows->count; i < count; i++) {
        const uint64_t held = windows->lanes[i] & bits;
        uintptr_t window = alike.base + (uintptr_t)windows->starts[i];
        uint32_t *result = alike.words + row + lane;
        for (int left = alike.count; left;
             left--, window += (uintptr_t)alike.base_step, result += alike.word_step)
            store_blended(result, permute(vec_load((const char *)window), picks), held);
    }
}

ALWAYS_INLINE void load_vectors(int words, int width, Alike alike, int32_t row,
                                const WarpPattern *pattern, int lane, uint64_t bits)
{
    if (words == 1 && pattern->windows[lane / VEC_LANES].count) {
        pick_from_windows(alike, row, pattern, lane, bits);
        return;
    }
    Lanes lanes = {alike.base, pattern->offsets + lane, alike.words + row + lane, width};
    for (int left = alike.count; left;
         left--, lanes.base += (uintptr_t)alike.base_step, lanes.row += alike.word_step) {
        if (words == 4 && bits != ALL_LANES)
            load_some_quads(lanes, bits);
        else
            move_vector(false, words, lanes, bits);
    }
}

ALWAYS_INLINE bool only_idle_exceed(const WarpPattern *pattern, int width, uint64_t mask,
                                    int64_t last)
{
    uint64_t beyond = 0;
    for (int lane = 0; lane < width; lane += VEC_LANES)
        beyond |= bits_of_lanes((VecInt)vec_load(pattern->offsets + lane) > (int32_t)last) << lane;
    return last >= INT32_MIN && pattern->highest <= last + PATTERN_SLACK_BYTES - VEC_BYTES &&
           !(beyond & mask);
}

ALWAYS_INLINE bool is_in_bounds(int words, const PatternLoad *load, const WarpPattern *pattern,
                                int width, uint64_t mask)
{
    int64_t first = load->address + pattern->lowest;
    int64_t last = load->size_bytes - 4 * words - load->address; /* of the valid offsets */
    return first >= 0 &&
           (pattern->highest <= last || only_idle_exceed(pattern, width, mask, last)) &&
           !(((uint32_t)first | pattern->distances) & (uint32_t)(4 * words - 1));
}

/* The same warp of each block mostly has the same offsets and mask, which are then checked once. */
ALWAYS_INLINE bool load_warps(int words, int width, const Warps *warps, const uint64_t *masks,
                              const PatternLoad *load)
{
    const int step = load->block_warps, end = warps->count;
    for (int first = 0; first < step; first++) {
        WarpPattern *pattern = &load->patterns[first];
        Alike alike = {warps->words + first * warps->warp_words,
                       (uintptr_t)load->memory + (uintptr_t)load->address, step * warps->warp_words,
                       load->block_bytes};
        for (int warp = first; warp < end;) {
            const uint32_t *offsets = alike.words + load->offsets;
            const uint64_t mask = masks[warp];
            for (alike.count = 1;
                 (warp += step) < end && masks[warp] == mask &&
                 are_same(offsets, offsets + alike.count * alike.word_step, width);)
                alike.count++;
            if (mask && !(pattern->is_learnt && are_same(offsets, pattern->offsets, width)))
                learn(pattern, offsets, width);
            if (mask && !is_in_bounds(words, load, pattern, width, mask))
                return false;
            for (int lane = 0; lane < width && mask; lane += VEC_LANES)
                load_vectors(words, width, alike, load->row, pattern, lane,
                             mask >> lane & ALL_LANES);
            alike.words += alike.count * alike.word_step;
            alike.base += (uintptr_t)(alike.count * alike.base_step);
        }
    }
    return true;
}

bool SIMD_NAME(warp_load_by_pattern)(const Warps *warps, const uint64_t *masks,
                                     const PatternLoad *load)
{
    enum { USUAL_WIDTH = 32 };
    if (load->count == 1 && warps->width == USUAL_WIDTH)
        return load_warps(1, USUAL_WIDTH, warps, masks, load);
    return load->count == 1 ? load_warps(1, warps->width, warps, masks, load)
                            : load_warps(4, warps->width, warps, masks, load);
}
