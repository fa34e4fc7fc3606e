/* Contractions of the types that do not fit a 32-bit lane, in plain loops. A run of columns is
 * summed together, which gives independent chains and reads `b` along its rows. */
#include <math.h>

#include "runtime/host/contract.h"

enum { RUN = 64 };

typedef union {
    uint64_t integers[RUN];
    double doubles[RUN];
} Sums;

typedef struct {
    DType dtype;
    int64_t count;
    int64_t offsets[3][RUN]; /* of each column in each view */
} Columns;

static void add_products(Sums *sums, const Columns *columns, const char *a, const char *b)
{
    const int64_t *a_offsets = columns->offsets[1], *b_offsets = columns->offsets[2];
    for (int64_t i = 0; i < columns->count; i++) {
        if (columns->dtype == DTYPE_BOOL) {
            sums->integers[i] |= a[a_offsets[i]] && b[b_offsets[i]];
            continue;
        }
        union {
            uint64_t integer;
            double real;
        } x, y;
        memcpy(&x, a + a_offsets[i], sizeof x);
        memcpy(&y, b + b_offsets[i], sizeof y);
        if (columns->dtype == DTYPE_F64)
            sums->doubles[i] = fma(x.real, y.real, sums->doubles[i]);
        else
            sums->integers[i] += x.integer * y.integer;
    }
}

static void sum_row(const Contraction *c, const Columns *columns, char *const *row)
{
    Sums sums = {{0}};
    for (int64_t i = 0; i < columns->count && c->accumulate; i++)
        sums.integers[i] = scalar_load(columns->dtype, row[0] + columns->offsets[0][i], 0).bits;
    for (int64_t k = 0; k < c->depth_count; k += RUN) {
        int64_t count = min_i64(RUN, c->depth_count - k), a_offsets[RUN], b_offsets[RUN];
        nest_offsets(c->depth, 1, k, count, a_offsets);
        nest_offsets(c->depth, 2, k, count, b_offsets);
        for (int64_t i = 0; i < count; i++)
            add_products(&sums, columns, row[1] + a_offsets[i], row[2] + b_offsets[i]);
    }
    for (int64_t i = 0; i < columns->count; i++) {
        Scalar sum = {columns->dtype, sums.integers[i]};
        if (sum.dtype == DTYPE_F64 && isnan(sums.doubles[i]))
            sum = scalar_from_double(DTYPE_F64, NAN);
        scalar_store(sum, row[0] + columns->offsets[0][i], 0);
    }
}

void contract_plain(const Contraction *c, const ContractionPart *part)
{
    Columns columns = {c->rows->views[0].dtype};
    for (int64_t first = part->column_begin; first < part->column_end; first += RUN) {
        columns.count = min_i64(RUN, part->column_end - first);
        for (int v = 0; v < 3; v++)
            nest_offsets(c->columns, v, first, columns.count, columns.offsets[v]);
        for (int64_t r = part->row_begin; r < part->row_end; r++) {
            char *row[3];
            for (int v = 0; v < 3; v++) {
                int64_t offset;
                nest_offsets(c->rows, v, r, 1, &offset);
                row[v] = part->data[v] + offset;
            }
            sum_row(c, &columns, row);
        }
    }
}
