/* MPI's own handler ends the job on any error of its own, and its launcher does so when a process
 * dies or exits without leaving. */
#include "cli/mpi/module.h"

#include <mpi.h>
#include <stdlib.h>

/* MPI counts in ints. */
enum { MOST_AT_ONCE = 1 << 30 };

static int piece_bytes(const Parcel *parcel, int64_t start)
{
    return (int)min_i64(max_i64(parcel->size - start, 0), MOST_AT_ONCE);
}

static void swap_pair(const Parcel *sent, int to, const Parcel *received, int from)
{
    for (int64_t at = 0; at < max_i64(sent->size, received->size); at += MOST_AT_ONCE) {
        int out = piece_bytes(sent, at), in = piece_bytes(received, at);
        MPI_Sendrecv(out ? sent->bytes + at : NULL, out, MPI_BYTE, out ? to : MPI_PROC_NULL, 0,
                     in ? received->bytes + at : NULL, in, MPI_BYTE, in ? from : MPI_PROC_NULL, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static bool swap(const Peers *peers, const Parcel *sent, Parcel *received)
{
    int count = peers->count;
    int64_t *sizes = calloc(2 * (size_t)count, sizeof *sizes);
    if (!sizes)
        return false;
    for (int p = 0; p < count; p++)
        sizes[p] = sent[p].size;
    MPI_Alltoall(sizes, 1, MPI_INT64_T, sizes + count, 1, MPI_INT64_T, MPI_COMM_WORLD);
    bool ok = true;
    for (int step = 0; step < count && ok; step++) {
        int to = (peers->index + step) % count, from = (peers->index + count - step) % count;
        received[from] = (Parcel){malloc((size_t)sizes[count + from] + 1), sizes[count + from]};
        if ((ok = received[from].bytes != NULL))
            swap_pair(&sent[to], to, &received[from], from);
    }
    free(sizes);
    return ok;
}

static bool join(Peers *peers)
{
    int level;
    peers->swap = swap;
    return MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) == MPI_SUCCESS &&
           MPI_Comm_rank(MPI_COMM_WORLD, &peers->index) == MPI_SUCCESS &&
           MPI_Comm_size(MPI_COMM_WORLD, &peers->count) == MPI_SUCCESS;
}

static void leave(void)
{
    MPI_Finalize();
}

const MpiModule kiln_mpi_module = {join, leave};
