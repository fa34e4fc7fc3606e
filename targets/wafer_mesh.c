/* Lays the logical mesh over the live cores. It is as wide as its shortest row, so rows with many
 * dead cores are left out where that makes it larger. A row with cores to spare spreads them out,
 * which keeps logical columns nearly straight. */
#include "targets/wafer_mesh.h"

#include "support/random.h"

typedef struct {
    int rows, cols;
    bool *is_dead; /* in row-major order */
    int *live;     /* by row */
} Defects;

/* Every core takes one draw, so a higher rate only adds to the dead of a lower one. */
static void mark_dead(Defects *defects, const Target *target)
{
    uint64_t state = (uint64_t)target->defects.seed;
    for (int i = 0; i < defects->rows * defects->cols; i++)
        defects->is_dead[i] = (double)(random_next(&state) >> 11) * 0x1p-53 < target->defects.rate;
    const char *list = target->defects.dead;
    for (CorePlace core; core_list_next(&list, &core);)
        defects->is_dead[core.y * defects->cols + core.x] = true;
    for (int i = 0; i < defects->rows * defects->cols; i++)
        defects->live[i / defects->cols] += !defects->is_dead[i];
}

static void choose_size(Mesh *mesh, const Defects *defects)
{
    *mesh = (Mesh){0};
    for (int y = 0; y < defects->rows; y++) {
        int width = defects->live[y], height = 0;
        for (int other = 0; other < defects->rows; other++)
            height += defects->live[other] >= width;
        int gain = width * height - mesh->width * mesh->height;
        if (gain > 0 || (gain == 0 && width && height > mesh->height))
            mesh->width = width, mesh->height = height;
        mesh->live_cores += width;
    }
}

/* Each logical core takes the first live one from its even share of the row on. Those that this
 * pushes off the end then push back. */
static void choose_columns(int *columns, int width, const bool *is_dead, int cols)
{
    for (int x = 0, at = 0; x < width; x++, at++) {
        for (at = (int)max_i64(at, x * cols / width); at < cols && is_dead[at];)
            at++;
        columns[x] = at;
    }
    for (int x = width - 1, at = cols - 1; x >= 0; x--, at--) {
        for (at = (int)min_i64(at, columns[x]); is_dead[at];)
            at--;
        columns[x] = at;
    }
}

/* Behind an exchange any live core can stand in any place. */
static void choose_any_size(Mesh *mesh, const Defects *defects)
{
    for (int height = defects->rows; height > 0; height--) {
        int width = (int)min_i64(mesh->live_cores / height, defects->cols);
        if (width * height > mesh->width * mesh->height)
            mesh->width = width, mesh->height = height;
    }
}

static bool lay_over(Mesh *mesh, const Defects *defects, Arena *arena)
{
    int width = mesh->width, *rows = ARENA_NEW(arena, int, mesh->height);
    int *columns = ARENA_NEW(arena, int, width * mesh->height);
    int *depths = ARENA_NEW(arena, int, width * mesh->height);
    if (!rows || !columns || !depths)
        return false;
    for (int y = 0, row = 0; y < mesh->height; y++, row++) {
        while (defects->live[row] < width)
            row++;
        rows[y] = row;
        choose_columns(&columns[y * width], width, &defects->is_dead[row * defects->cols],
                       defects->cols);
        for (int i = y * width; y && i < (y + 1) * width; i++)
            depths[i] = depths[i - width] + row - rows[y - 1] +
                        (int)abs_i64(columns[i] - columns[i - width]);
    }
    mesh->rows = rows;
    mesh->columns = columns;
    mesh->depths = depths;
    return true;
}

bool mesh_build(Mesh *mesh, const Target *target, Arena *arena, Error *error)
{
    int rows = (int)target->mesh.rows, cols = (int)target->mesh.cols;
    *mesh = (Mesh){cols, rows, rows * cols};
    if (target->defects.rate == 0 && !*target->defects.dead)
        return true;
    Arena scratch = {0};
    Defects defects = {rows, cols, ARENA_NEW(&scratch, bool, target_core_count(target)),
                       ARENA_NEW(&scratch, int, rows)};
    bool ok = defects.is_dead && defects.live;
    if (ok) {
        mark_dead(&defects, target);
        choose_size(mesh, &defects);
        if (target->mesh.topology == TOPOLOGY_ALL_TO_ALL)
            choose_any_size(mesh, &defects);
        else
            ok = lay_over(mesh, &defects, arena);
    }
    arena_free(&scratch);
    return ok || error_no_memory(error);
}
