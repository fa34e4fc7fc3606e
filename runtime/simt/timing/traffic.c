/* Counts distinct words and sectors by sorting, which is quick for lanes that are nearly in order.
 */
#include "runtime/simt/timing/traffic.h"

enum {
    MAX_WORDS = MAX_PHASE_ADDRESSES * (SIMT_MAX_ACCESS_BYTES / SIMT_BANK_BYTES + 1),
    /* 32 random words put 3.5 in the fullest of 32 banks, on average. */
    SCATTERED_CONFLICT = 4,
};

/* Gives the new count. */
static int insert_sorted(int64_t *items, int count, int64_t item, bool keeps_repeats)
{
    int at = count;
    while (at > 0 && items[at - 1] > item)
        at--;
    if (!keeps_repeats && at > 0 && items[at - 1] == item)
        return count;
    for (int i = count; i > at; i--)
        items[i] = items[i - 1];
    items[at] = item;
    return count + 1;
}

static int most_repeats(const int64_t *sorted, int count)
{
    int most = 0;
    for (int i = 0, repeats = 0; i < count; i++) {
        repeats = i && sorted[i] == sorted[i - 1] ? repeats + 1 : 1;
        most = repeats > most ? repeats : most;
    }
    return most;
}

static int fullest_bank(const int64_t *words, int count, int64_t bank_count)
{
    if (count && words[count - 1] - words[0] < bank_count)
        return most_repeats(words, count);
    if (bank_count <= MAX_WORDS && !(bank_count & (bank_count - 1))) {
        int most = 0, taken[MAX_WORDS];
        memset(taken, 0, (size_t)bank_count * sizeof *taken);
        for (int i = 0; i < count; i++)
            most = (int)max_i64(most, ++taken[words[i] & (bank_count - 1)]);
        return most;
    }
    int64_t banks[MAX_WORDS];
    for (int i = 0; i < count; i++)
        insert_sorted(banks, i, words[i] % bank_count, true);
    return most_repeats(banks, count);
}

/* Lanes share a word, unless they update it. */
Traffic traffic_of_phase(const Target *target, Access access, const int64_t *addresses, int count)
{
    int64_t words[MAX_WORDS], banks = target->scratchpad.banks;
    int word_count = 0;
    for (int i = 0; i < count; i++) {
        int64_t last = (addresses[i] + access.size_bytes - 1) / SIMT_BANK_BYTES;
        for (int64_t word = addresses[i] / SIMT_BANK_BYTES; word <= last; word++)
            word_count = insert_sorted(words, word_count, word, access.is_atomic);
    }
    int64_t cycles = fullest_bank(words, word_count, banks);
    return (Traffic){(double)cycles, (double)(cycles - ceil_div(word_count, banks))};
}

static int lanes_in_phase(const Target *target, Access access)
{
    int64_t lanes = target->scratchpad.banks / ceil_div(access.size_bytes, SIMT_BANK_BYTES);
    return (int)min_i64(max_i64(lanes, 1), target->cores.warp);
}

static Traffic shared_traffic(const Target *target, Access access, const int64_t *addresses,
                              LaneMask lanes)
{
    Traffic traffic = {0};
    int width = lanes_in_phase(target, access);
    for (int first = 0; first < target->cores.warp; first += width) {
        int64_t asked[SIMT_MAX_WARP];
        int count = 0;
        for (LaneMask left = lanes >> first & low_bits(width); left; left &= left - 1)
            asked[count++] = addresses[first + __builtin_ctzll(left)];
        traffic_add(&traffic, traffic_of_phase(target, access, asked, count), 1);
    }
    return traffic;
}

/* Atomics go round again for as long as two lanes have one address. */
static Traffic global_traffic(const Target *target, Access access, const int64_t *addresses,
                              LaneMask lanes)
{
    int64_t sorted[SIMT_MAX_WARP], sector_bytes = target->dram.burst_bytes, moved = 0, reached = 0;
    int count = 0;
    for (; lanes; lanes &= lanes - 1)
        count = insert_sorted(sorted, count, addresses[__builtin_ctzll(lanes)], true);
    for (int i = 0; i < count; i++) {
        if (sorted[i] + access.size_bytes <= reached)
            continue;
        int64_t start = max_i64(reached, sorted[i] - sorted[i] % sector_bytes);
        reached = round_up(sorted[i] + access.size_bytes, sector_bytes);
        moved += reached - start;
    }
    moved *= access.is_atomic ? most_repeats(sorted, count) : 1;
    return (Traffic){.moved_bytes = (double)moved,
                     .wanted_bytes = (double)min_i64(count * access.size_bytes, moved)};
}

Traffic traffic_of_warp(const Target *target, Access access, const int64_t *addresses,
                        LaneMask lanes)
{
    return access.space == SPACE_SCRATCHPAD ? shared_traffic(target, access, addresses, lanes)
                                            : global_traffic(target, access, addresses, lanes);
}

Traffic traffic_of_scattered_warp(const Target *target, Access access, LaneMask lanes)
{
    Traffic traffic = {0};
    if (access.space != SPACE_SCRATCHPAD) {
        int64_t count = __builtin_popcountll(lanes);
        traffic.moved_bytes =
            (double)(count * round_up(access.size_bytes, target->dram.burst_bytes));
        traffic.wanted_bytes = (double)(count * access.size_bytes);
        return traffic;
    }
    int width = lanes_in_phase(target, access);
    int64_t least = ceil_div(access.size_bytes, target->scratchpad.banks * SIMT_BANK_BYTES);
    for (int first = 0; first < target->cores.warp; first += width) {
        int count = __builtin_popcountll(lanes >> first & low_bits(width));
        int64_t ways = min_i64(count, SCATTERED_CONFLICT);
        traffic_add(&traffic, (Traffic){(double)ways, (double)max_i64(ways - 1, 0)}, (double)least);
    }
    return traffic;
}
