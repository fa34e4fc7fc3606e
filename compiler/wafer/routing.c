/* A route that goes along the row first uses the senders' rows and the receivers' columns, and the
 * other uses the senders' columns and the receivers' rows. The one whose narrowest part is wider
 * wins. That matters where only the last cores of each sum send, as they may lie in one line. */
#include "compiler/wafer/routing.h"

#include <math.h>

#include "compiler/wafer/demand.h"

/* The rows and columns that some cores lie in, and their middle. */
typedef struct {
    double rows, columns, x, y;
} Spreading;

Route route_of_edge(const TileKernel *kernel)
{
    CoreGrid grid = wafer_kernel_grid(kernel);
    return grid_height(&grid) >= grid.width ? ROUTE_ROW_FIRST : ROUTE_COLUMN_FIRST;
}

static Spreading whole_grid(const CoreGrid *grid)
{
    return (Spreading){grid_height(grid), grid->width, grid->corner.x + grid->width / 2.0,
                       grid->corner.y + grid_height(grid) / 2.0};
}

/* Cores that differ only in loops outside `loops` are one run, which narrows the columns; or else
 * runs of such cores repeat, which thins the rows. */
static Spreading find_senders(const CoreGrid *grid, uint32_t loops)
{
    Spreading senders = whole_grid(grid);
    int inside = 1;
    for (int l = grid->rank - 1; l >= 0; inside *= grid->counts[l--]) {
        double *side = inside < grid->width ? &senders.columns : &senders.rows;
        *side = loops >> l & 1 ? *side : fmax(*side / grid->counts[l], 1);
    }
    return senders;
}

static double count_tiles(const CoreGrid *grid, const TileExpr *offset)
{
    double tiles = 1;
    for (int i = 0; i < offset->count; i++)
        tiles *= offset->terms[i].loop < grid->rank ? grid->counts[offset->terms[i].loop] : 1;
    return tiles;
}

Route route_of_load(const TileProgram *program, const Flows *flows, const TileKernel *kernel,
                    const TileStatement *load)
{
    /* Between neighbours, the share of the words that cross a line along their common side. */
    const double sideways = 1.0 / 3;
    const TensorFlow *flow = &flows->tensors[load->refs[1].index];
    if (!flow->writers.count)
        return route_of_edge(kernel);
    CoreGrid grid = wafer_kernel_grid(kernel);
    Spreading to = whole_grid(&grid);
    double tiles = count_tiles(&grid, &load->refs[1].offset), loads[2] = {0};
    for (int w = 0; w < flow->writers.count; w++) {
        const TileKernel *writer = &program->kernels.items[flow->writers.items[w].kernel];
        CoreGrid source = wafer_kernel_grid(writer);
        Spreading from = find_senders(
            &source,
            demand_of_store(writer, &writer->statements.items[flow->writers.items[w].statement]));
        double across = 2 * fabs(from.x - to.x) >= source.width + grid.width ? 1 : sideways;
        double down = 2 * fabs(from.y - to.y) >= grid_height(&source) + to.rows ? 1 : sideways;
        loads[ROUTE_ROW_FIRST] += fmax(across / from.rows, down / fmin(to.columns, tiles));
        loads[ROUTE_COLUMN_FIRST] += fmax(across / fmin(to.rows, tiles), down / from.columns);
    }
    return loads[ROUTE_COLUMN_FIRST] < loads[ROUTE_ROW_FIRST] ? ROUTE_COLUMN_FIRST
                                                              : ROUTE_ROW_FIRST;
}
