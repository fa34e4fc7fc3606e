/* A sheet is one of an order's tensors on all its cores, as one strided array of the host. The
 * dimensions of the grid are further dimensions of the nest, so a whole rectangle's work is one
 * call to the host's kernels. Cores that hold the same values share them, with a stride of zero. */
#ifndef KILN_RUNTIME_WAFER_SHEET_H
#define KILN_RUNTIME_WAFER_SHEET_H

#include "runtime/host/host.h"
#include "runtime/wafer/order.h"
#include "runtime/wafer/storage.h"

enum { FOLLOWS_NOTHING = -1 };

typedef struct {
    Storage *storage; /* NULL if the bytes outlive the run */
    char *bytes;
    int64_t offset; /* in bytes, of index zero on the core at `corner` */
    DType dtype;
    int follows; /* the tensor whose address on each core is added to that */
    int corner[GRID_RANK];
    int64_t core_strides[GRID_RANK], strides[MAX_RANK]; /* in elements */
} Sheet;

/* A tensor that lies at its own addresses in some bytes, of which the first has address `start`. */
Sheet sheet_at_addresses(const Order *order, int tensor, char *bytes, int64_t start);
/* The same values without following the addresses, which are even. */
Sheet sheet_detach(const Order *order, Sheet sheet);
/* The dimensions of the grid along which the active cores may hold different values. */
uint32_t sheet_dims(const Order *order, const Sheet *sheet);

/* New storage for an order's result, which differs along `dims`. It is laid out as the operands
 * are, so that the host walks them all in step. */
bool sheet_create(Sheet *sheet, StoragePool *pool, const Order *order, uint32_t dims,
                  const Sheet *operands, int count);

/* Some cores' part of an order, as the host's kernels take it. */
typedef struct {
    const Piece *piece;
    int grid_rank, grid_dims[GRID_RANK]; /* the nest's first dimensions are these of the grid */
    Shape shape;
    View views[ORDER_MAX_TENSORS];
} SheetNest;

typedef bool SheetVisitor(void *context, SheetNest *nest);

/* Visits an order's work until `visit` returns false. Along the dimensions outside `dims`, one core
 * stands for all. */
bool sheets_visit(const Order *order, uint32_t dims, const Sheet *sheets, int count,
                  SheetVisitor *visit, void *context);
/* The same for one piece. */
bool sheets_visit_piece(const Order *order, const Piece *piece, uint32_t dims, const Sheet *sheets,
                        int count, SheetVisitor *visit, void *context);
/* The part of a piece that has one coordinate in a dimension. */
Piece piece_slice(const Order *order, const Piece *piece, int dim, int coordinate);

/* Copies the elements that the order's result reaches. */
void sheet_copy(Host *host, const Order *order, uint32_t dims, const Sheet *to, const Sheet *from);

#endif
