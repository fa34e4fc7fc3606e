/* A core can index only its own memory, so a gather becomes a reduction over the table's rows: each
 * core picks the rows that it holds, and has the lowest value for the others. The table is then cut
 * like any operand of a product. */
#include "passes/family.h"
#include "passes/wafer/wafer.h"

void wafer_lay_out(Kernel *kernel)
{
    KernelStep *table = &kernel->steps[kernel->step_count - 1], pick = *table;
    if (table->kind != STEP_GATHER)
        return;
    int rows = kernel->nest.rank++;
    kernel->nest.dims[rows] = pick.index_limit;
    kernel->ends[rows] = (Reach){pick.index_length};
    kernel->reduced = 1u << rows;
    KernelAccess access = {pick.access.tensor,
                           pick.access.offset,
                           1,
                           {{kernel->reduced, pick.index_step}},
                           .turn = pick.access.turn};
    memcpy(access.factors, pick.access.factors, sizeof access.factors);
    access.factors[rows] = 1;
    for (int d = 0; d < pick.access.rank; d++) {
        if (pick.access.dims[d].stride)
            access.dims[access.rank++] = pick.access.dims[d];
    }
    *table = (KernelStep){STEP_LOAD, .dtype = pick.dtype, .axes = kernel_access_axes(&access),
                          .access = access};
    pick.kind = STEP_PICK;
    pick.op = SCALAR_MAX;
    pick.inputs[pick.input_count++] = pick.inputs[0];
    pick.inputs[0] = kernel->step_count - 1;
    kernel->steps[kernel->step_count++] = pick;
}

static void place(Placement *placement, const Kernel *kernel, ContractionMapping mapping)
{
    (void)kernel, (void)mapping;
    *placement = (Placement){{TILE_SCRATCHPAD}};
}

const PassFamily wafer_passes = {.places = true,
                                 .lanes_decode = true,
                                 .kernel_rules = KERNELS_KEEPERS | KERNELS_LONE_GATHERS |
                                                 KERNELS_WHOLE_STORES | KERNELS_PARTS_TOGETHER,
                                 .lay_out = wafer_lay_out,
                                 .survey = wafer_survey,
                                 .place = place,
                                 .offer_states = wafer_offer_states,
                                 .schedule = wafer_schedule,
                                 .plan_buffers = wafer_plan_buffers};
