/* What a rectangle's buffers hold.
 *
 * A buffer takes no host memory until it is written. While it holds what one instruction wrote, it
 * is that instruction's sheet, which may be shared with other cores and other buffers. Only one
 * that is written in parts, or read in some irregular way, becomes plain bytes for each core. A
 * state buffer is always the sheet of its `hold`, and what is written to it is copied into that. */
#ifndef KILN_RUNTIME_WAFER_CONTENTS_H
#define KILN_RUNTIME_WAFER_CONTENTS_H

#include "runtime/wafer/sheet.h"

typedef struct {
    StoragePool *pool;
    Host *host;
    bool checks; /* for reads of unwritten memory */
} Keeper;

/* The sheet of a tensor in the scratchpad. It is valid while the caller holds its storage. */
bool contents_read(const Keeper *keeper, const Order *order, int tensor, Sheet *sheet,
                   Error *error);

/* Whether the order's result can be written where the buffer's contents lie, without changing what
 * anything else holds. If so it gives the sheet, and adds to `dims` those along which that differs.
 * The caller then must write it all. */
bool contents_reuse(const Keeper *keeper, const Order *order, uint32_t *dims, Sheet *sheet);

/* Makes a sheet the order's result, and takes over one hold on its storage, even after a failure.
 * It `is_private` if it was created for that. */
bool contents_write(const Keeper *keeper, const Order *order, Sheet sheet, bool is_private,
                    Error *error);
/* Leaves the order's result unwritten. */
bool contents_forget(const Keeper *keeper, const Order *order, Error *error);

/* Keeps a buffer that has been read from being written in place, as others now hold its sheet. */
void contents_share(CoreBuffer *buffer);

void contents_drop(const Keeper *keeper, CoreBuffer *buffer);

#endif
