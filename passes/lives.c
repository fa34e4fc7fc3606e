#include "passes/lives.h"

typedef struct {
    const TileProgram *program;
    TileTensorKind kind;
    Lives lives;
    int *life_of; /* 1 + the index of each tensor's */
} Finder;

static void touch(Finder *f, int tensor, int kernel)
{
    if (f->program->tensors.items[tensor].kind != f->kind)
        return;
    if (!f->life_of[tensor]) {
        f->lives.items[f->lives.count] = (Life){tensor, kernel};
        f->life_of[tensor] = ++f->lives.count;
    }
    f->lives.items[f->life_of[tensor] - 1].last = kernel;
}

static void touch_all(Finder *f, int k)
{
    const TileKernel *kernel = &f->program->kernels.items[k];
    if (tile_mark_has_flag(kernel->mark))
        touch(f, kernel->mark.flag, k);
    if (tile_mark_is_link(kernel->mark)) {
        touch(f, kernel->mark.source, k);
        touch(f, kernel->mark.result, k);
    }
    for (int s = 0; s < kernel->statements.count; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        for (int r = tile_ref_count(statement) - 1; r >= 0; r--) {
            if (statement->refs[r].kind == REF_TENSOR)
                touch(f, statement->refs[r].index, k);
        }
    }
}

static void extend_through_regions(Lives lives, const TileNesting *nesting)
{
    for (Life *life = lives.items; life < lives.items + lives.count; life++) {
        Life touched = *life;
        life->first = tile_extend_life(nesting, touched.last, touched.first);
        life->last = tile_extend_life(nesting, touched.first, touched.last);
    }
    for (int i = 1; i < lives.count; i++) { /* only those that start in a region have to move */
        for (Life *at = &lives.items[i]; at > lives.items && at[-1].first > at->first; at--) {
            Life earlier = at[-1];
            at[-1] = *at;
            *at = earlier;
        }
    }
}

Lives lives_find(const TileProgram *program, TileTensorKind kind, Arena *arena)
{
    int count = program->tensors.count;
    Finder f = {program, kind, {ARENA_NEW(arena, Life, count)}, ARENA_NEW(arena, int, count)};
    const TileNesting *nesting = tile_find_nesting(program, arena);
    if (!f.lives.items || !f.life_of || !nesting)
        return (Lives){0};
    for (int k = 0; k < program->kernels.count; k++)
        touch_all(&f, k);
    extend_through_regions(f.lives, nesting);
    return f.lives;
}
