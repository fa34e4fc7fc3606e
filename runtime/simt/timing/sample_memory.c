/* Charges loads, stores, atomics and tile copies. */
#include <math.h>

#include "runtime/simt/timing/sample.h"

static void tally_uncached(Sampler *sampler, Use use, double bytes)
{
    sampler->sample->tally[TALLY_UNCACHED_READ_BYTES] += use & USE_READ ? bytes : 0;
    sampler->sample->tally[TALLY_UNCACHED_WRITTEN_BYTES] += use & USE_WRITE ? bytes : 0;
}

static void charge_global(Sampler *sampler, Charge *charge, Use use, Traffic traffic, bool may_hit)
{
    const Target *target = sampler->target;
    double *tally = sampler->sample->tally;
    charge->busy[BOUND_L2] =
        traffic.moved_bytes /
        simt_port_bytes_per_cycle(target, (double)sampler->block->launch->blocks);
    tally[TALLY_MOVED_BYTES] += traffic.moved_bytes;
    tally[TALLY_WANTED_BYTES] += traffic.wanted_bytes;
    tally[TALLY_READ_BYTES] += use & USE_READ ? traffic.moved_bytes : 0;
    tally[TALLY_UPDATED_BYTES] += use == USE_UPDATE && may_hit ? traffic.moved_bytes : 0;
    if (!may_hit || !target->cache.size_bytes)
        tally_uncached(sampler, use, traffic.moved_bytes);
    charge->reads_global = use == USE_READ && traffic.moved_bytes > 0;
    if (!charge->reads_global)
        return;
    bool hits = may_hit && sampler->hits[sampler->block->next - sampler->first_instruction];
    charge->latency =
        simt_global_latency_cycles(target, hits) + charge->busy[BOUND_L2] / charge->warps;
}

void sampler_charge_traffic(Sampler *sampler, Charge *charge, Space space, Use use, Traffic traffic)
{
    if (space != SPACE_SCRATCHPAD) {
        charge_global(sampler, charge, use, traffic, true);
    } else if (traffic.shared_cycles > 0) {
        charge->busy[BOUND_SHARED] = traffic.shared_cycles;
        charge->latency = (double)sampler->target->scratchpad.latency_cycles +
                          traffic.shared_cycles / charge->warps;
        sampler->sample->tally[TALLY_CONFLICT_CYCLES] += traffic.conflict_cycles;
    }
}

bool sampler_begin_sweeps(Sampler *sampler, Space space, Use use, Term term)
{
    term_keep_aligned(sampler->values.terms, term, traffic_period_bytes(sampler->target, space));
    int instruction = sampler->block->next - sampler->first_instruction;
    sweeps_begin(&sampler->sample->sweeps, (SweepSource){instruction, space, use, term});
    return space != SPACE_SCRATCHPAD && sampler->finds_kind && sampler->target->cache.size_bytes;
}

/* Leaves the addresses of the lanes that take part in the sampler, and gives how many they are. */
static int count_traffic(Sampler *sampler, const IsaOperand *address, Access access,
                         Traffic *traffic)
{
    const SimtBlock *block = sampler->block;
    int count = 0;
    *traffic = (Traffic){0};
    for (int w = 0; w < block->warps; w++) {
        LaneMask lanes = sampler->values.taking[w];
        if (!lanes)
            continue;
        int64_t addresses[SIMT_MAX_WARP];
        simt_block_addresses(block, address, w, addresses);
        for (LaneMask left = lanes; left; left &= left - 1)
            sampler->addresses[count++] = addresses[__builtin_ctzll(left)] &= ADDRESS_MASK;
        traffic_add(traffic, traffic_of_warp(sampler->target, access, addresses, lanes), 1);
    }
    return count;
}

/* An inner loop usually moves only the uniform part of a shared address, which turns the banks
 * round and changes no conflict. */
static Traffic shared_traffic(Sampler *sampler, const IsaOperand *address, Access access)
{
    const SimtBlock *block = sampler->block;
    Site *site = sampler_site(sampler, block->next);
    bool is_repeatable = sampler->values.all_take_part && address->lanes.count == 1;
    int64_t written_at = is_repeatable ? sampler->values.cells[address->lanes.first].written_at : 0;
    int64_t uniform = address->count ? operand_value(address->items[0], block->registers) : 0;
    int64_t misalignment = uniform % SIMT_BANK_BYTES;
    if (!written_at || written_at != site->address_written_at || misalignment != site->misalignment)
        count_traffic(sampler, address, access, &site->traffic);
    site->address_written_at = written_at;
    site->misalignment = misalignment;
    return site->traffic;
}

static void charge_scattered(Sampler *sampler, Charge *charge, Access access, Use use)
{
    Traffic traffic = {0};
    for (int w = 0; w < sampler->block->warps; w++)
        traffic_add(&traffic,
                    traffic_of_scattered_warp(sampler->target, access, sampler->values.taking[w]),
                    1);
    sampler->assumes[ASSUMES_SCATTERED_INDICES] |= traffic.moved_bytes + traffic.shared_cycles > 0;
    if (access.space == SPACE_SCRATCHPAD)
        sampler_charge_traffic(sampler, charge, access.space, use, traffic);
    else
        charge_global(sampler, charge, use, traffic, false);
}

void sampler_charge_access(Sampler *sampler, Charge *charge)
{
    const SimtOp *op = simt_block_op(sampler->block);
    Use use = op->opcode == SIMT_LOAD    ? USE_READ
              : op->opcode == SIMT_STORE ? USE_WRITE
                                         : USE_UPDATE;
    const IsaOperand *address = &op->instruction->operands[use == USE_READ];
    const IsaOperand *data = &op->instruction->operands[use != USE_READ];
    Access access = {address->space, isa_value_count(data) * dtype_size(data->dtype),
                     use == USE_UPDATE};
    Term term = values_of_address(&sampler->values, address);
    if (term == TERM_UNKNOWN) {
        charge_scattered(sampler, charge, access, use);
        return;
    }
    bool wants_sweeps = sampler_begin_sweeps(sampler, access.space, use, term);
    Traffic traffic;
    int count = 0;
    if (access.space == SPACE_SCRATCHPAD)
        traffic = shared_traffic(sampler, address, access);
    else
        count = count_traffic(sampler, address, access, &traffic);
    if (wants_sweeps)
        sweeps_add_lanes(&sampler->sample->sweeps, sampler->addresses, count, access.size_bytes,
                         sampler->target->dram.burst_bytes);
    sampler_charge_traffic(sampler, charge, access.space, use, traffic);
}

/* A bound that lies beyond the shape may move for as long as it stays there. */
static void keep_bounds(Sampler *sampler, const IsaOperand *bounds, const Shape *shape)
{
    for (int d = 0; d < bounds->count; d++) {
        int64_t bound = operand_value(bounds->items[d], sampler->block->registers);
        term_keep_within(sampler->values.terms,
                         values_of_uniform(&sampler->values, bounds->items[d]), bound,
                         bound <= 0 ? INT64_MIN : shape->dims[d], bound <= 0 ? 0 : INT64_MAX);
    }
}

/* Gives the term of the source's address. */
static Term keep_copy(Sampler *sampler, const SimtCopy *copy)
{
    const SimtOp *op = simt_block_op(sampler->block);
    const IsaOperand *operands = op->instruction->operands;
    Values *values = &sampler->values;
    for (int i = COPY_RESULT; i <= COPY_SHAPE; i++)
        values_keep_items(values, &operands[i]);
    for (int i = COPY_LOW; op->opcode == SIMT_COPY_PADDED && i <= COPY_HIGH; i++)
        keep_bounds(sampler, &operands[i], &copy->shape);
    for (int i = COPY_RESULT; i <= COPY_SOURCE; i++)
        term_keep_aligned(values->terms, values_of_uniform(values, operands[i].value),
                          SIMT_MAX_ACCESS_BYTES);
    return values_of_uniform(values, operands[COPY_SOURCE].value);
}

bool sampler_charge_copy(Sampler *sampler, Charge *charge, Error *error)
{
    SimtCopy copy;
    if (!simt_resolve_copy(sampler->block, &copy, error))
        return false;
    int64_t thread_copies;
    Traffic traffic = traffic_of_copy(sampler->memo, &copy, &thread_copies);
    Term term = keep_copy(sampler, &copy);
    if (sampler_begin_sweeps(sampler, copy.source.space, USE_READ, term) && traffic.moved_bytes > 0)
        sweeps_add_nest(&sampler->sample->sweeps, copy.source.address, &copy.source_view,
                        &copy.padding.valid);
    charge->slots = fmax(charge->slots, (double)ceil_div(thread_copies, sampler->block->width));
    /* The tile arrives only with its last part, so all warps' traffic counts as one warp's. */
    Charge whole = {.warps = 1};
    sampler_charge_traffic(sampler, &whole, SPACE_SCRATCHPAD, USE_WRITE, traffic);
    double shared_latency = whole.latency;
    sampler_charge_traffic(sampler, &whole, copy.source.space, USE_READ, traffic);
    whole.latency = fmax(whole.latency, shared_latency);
    whole.warps = charge->warps;
    whole.slots = charge->slots;
    *charge = whole;
    return true;
}
