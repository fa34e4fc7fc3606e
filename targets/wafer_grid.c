/* The cores that a wafer program lies on, and the room that its code takes in each. */
#include "targets/encoding.h"
#include "targets/wafer_isa.h"

CoreGrid wafer_grid(const IsaInstruction *instruction)
{
    const IsaOperand *operands = instruction->operands;
    CoreGrid grid = {{(int)operands[0].value.number, (int)operands[1].value.number},
                     (int)operands[2].value.number,
                     operands[3].count};
    for (int d = 0; d < grid.rank; d++)
        grid.counts[d] = (int)operands[3].items[d].number;
    return grid;
}

int grid_core_count(const CoreGrid *grid)
{
    int count = 1;
    for (int d = 0; d < grid->rank; d++)
        count *= grid->counts[d];
    return count;
}

bool grids_equal(const CoreGrid *a, const CoreGrid *b)
{
    return a->corner.x == b->corner.x && a->corner.y == b->corner.y && a->width == b->width &&
           a->rank == b->rank &&
           memcmp(a->counts, b->counts, (size_t)a->rank * sizeof *a->counts) == 0;
}

typedef struct {
    int left, top, right, bottom;
} Area;

/* The whole rows of a grid, and then what is left over. */
static Area area_of(const CoreGrid *grid, bool is_rest)
{
    int cores = grid_core_count(grid), x = grid->corner.x, y = grid->corner.y + cores / grid->width;
    return is_rest ? (Area){x, y, x + cores % grid->width, y + 1}
                   : (Area){x, grid->corner.y, x + grid->width, y};
}

bool grids_meet(const CoreGrid *a, const CoreGrid *b)
{
    for (int pair = 0; pair < 4; pair++) {
        Area p = area_of(a, pair & 1), q = area_of(b, pair & 2);
        if (max_i64(p.left, q.left) < min_i64(p.right, q.right) &&
            max_i64(p.top, q.top) < min_i64(p.bottom, q.bottom))
            return true;
    }
    return false;
}

int64_t wafer_code_bytes(const IsaCode *code, int start, int end)
{
    Text words = {0};
    isa_encode(&words, &(IsaCode){code->items + start, end - start});
    int64_t bytes = words.failed ? -1 : (int64_t)words.length;
    text_free(&words);
    return bytes;
}
