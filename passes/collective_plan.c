/* Each algorithm is estimated from its busiest link, and the quickest wins. */
#include "passes/collective_plan.h"

#include <inttypes.h>
#include <math.h>

/* A larger group has too many messages in flight to go straight to all, if it can be factored. */
enum { MOST_DIRECT = 64 };

typedef struct {
    const Topology *topology;
    IrOp op;
    ChipGroup group;
    double bytes;
} Problem;

static bool has_additions(const Problem *p)
{
    return p->op == IR_ALL_REDUCE || p->op == IR_REDUCE_SCATTER;
}

/* The whole group as one axis, along the outermost dimension that it reaches. */
static PlanAxis flat_axis(const Problem *p)
{
    const TopologyDimension *d = p->topology->dimensions + p->topology->rank - 1;
    while (d > p->topology->dimensions && d->stride % (p->group.stride * p->group.size) == 0)
        d--;
    return (PlanAxis){p->group, false, *d};
}

/* A group that cuts across the dimensions unevenly stays whole. */
static void split_by_dimensions(const Problem *p, CollectivePlan *plan)
{
    int64_t next = p->group.stride, end = next * p->group.size;
    for (int i = 0; i < p->topology->rank && next < end; i++) {
        const TopologyDimension *d = &p->topology->dimensions[i];
        int64_t high = min_i64(end, (int64_t)d->stride * d->extent);
        if (high <= next)
            continue;
        if (high % next || end % high || next % d->stride)
            break;
        plan->axes[plan->axis_count++] = (PlanAxis){{next, high / next}, false, *d};
        next = high;
    }
    if (next < end) {
        plan->axis_count = 1;
        plan->axes[0] = flat_axis(p);
    }
}

static void split_into_primes(CollectivePlan *plan)
{
    CollectivePlan whole = *plan;
    plan->axis_count = 0;
    for (PlanAxis *axis = whole.axes; axis < whole.axes + whole.axis_count; axis++) {
        for (int64_t prime = 2; axis->group.size > 1; prime++) {
            for (; axis->group.size % prime == 0; axis->group.stride *= prime) {
                plan->axes[plan->axis_count++] =
                    (PlanAxis){{axis->group.stride, prime}, false, axis->along};
                axis->group.size /= prime;
            }
        }
    }
}

/* Until the last of so many volleys has arrived, in each of which a chip sends `messages` of
 * `bytes`. */
static double volleys_seconds(const PlanAxis *axis, int volleys, int64_t messages, double bytes)
{
    const TopologyDimension *d = &axis->along;
    double size = (double)axis->group.size, hops = 1, load = (double)messages;
    /* The chips of an axis that spans several dimensions share each place along the last. */
    double spacing = (double)axis->group.stride / d->stride, span = size * spacing;
    if (topology_is_line(d)) {
        bool is_closed = topology_wraps(d) && span == d->extent;
        hops = !is_closed ? span - spacing : axis->is_ring ? spacing : span / 2;
        load = (axis->is_ring ? spacing : fmax(spacing, size * span / 8)) *
               (is_closed || size == 2 ? 1 : 2);
    } else if (d->links->topology == LINKS_FULL) {
        load = 1;
    }
    double busy = load / (double)messages * bytes / topology_rate(d->links);
    double start = 0, free_at = 0, end = 0;
    for (int64_t i = 0; i < volleys * messages; i++) {
        start += d->links->gap_seconds;
        MessageCost cost = topology_message(d->links, bytes, fmax(free_at - start, 0));
        free_at = fmax(free_at, start + cost.handshake) + busy / cost.share;
        end = fmax(fmax(end, free_at), start + cost.handshake + cost.alone);
    }
    return end + fmax(hops, 1) * d->links->latency_seconds;
}

static double kernel_seconds(const Problem *p, double bytes)
{
    const Target *target = p->topology->target;
    return (target->family == FAMILY_SIMT ? target->cores.launch_seconds : 0) +
           2 * target->dram.latency_seconds + bytes / topology_memory_rate(target);
}

/* `part` is what each chip has of the axis's whole. */
static double gather_seconds(const PlanAxis *axis, double part)
{
    int64_t size = axis->group.size, rounds = size / 2;
    return axis->is_ring ? (double)rounds * volleys_seconds(axis, 1, 2, part)
                         : volleys_seconds(axis, 1, size - 1, part);
}

static double scatter_seconds(const Problem *p, const PlanAxis *axis, double part, int chunks)
{
    double size = (double)axis->group.size;
    if (axis->is_ring)
        return gather_seconds(axis, part) + size / 2 * kernel_seconds(p, 3 * part);
    double adding = kernel_seconds(p, (size + 1) * part / chunks);
    return fmax(gather_seconds(axis, part / chunks) + chunks * adding,
                volleys_seconds(axis, chunks, axis->group.size - 1, part / chunks) + adding);
}

static double plan_seconds(const Problem *p, const CollectivePlan *plan)
{
    bool transposes = plan->axis_count > 1 && p->op != IR_ALL_REDUCE;
    double bytes = p->bytes, seconds = transposes ? kernel_seconds(p, 2 * bytes) : 0;
    for (int i = 0; i < plan->axis_count; i++) {
        const PlanAxis *axis = &plan->axes[i];
        double size = (double)axis->group.size, part = bytes / size;
        if (p->op == IR_ALL_TO_ALL) {
            seconds += gather_seconds(axis, part) + (i ? kernel_seconds(p, 2 * bytes) : 0);
            continue;
        }
        if (plan->ends_in_one_shot && i == plan->axis_count - 1)
            return seconds + gather_seconds(axis, bytes) + kernel_seconds(p, (size + 1) * bytes);
        if (has_additions(p))
            seconds += scatter_seconds(p, axis, part, i ? 1 : plan->chunks);
        if (p->op != IR_REDUCE_SCATTER)
            seconds += gather_seconds(axis, part);
        bytes = part;
    }
    return seconds;
}

static CollectivePlan draft(const Problem *p, Algorithm algorithm, Algorithm wanted)
{
    CollectivePlan plan = {algorithm, .chunks = 1};
    if (algorithm == ALGORITHM_ONE_SHOT || algorithm == ALGORITHM_DIRECT)
        plan.axes[plan.axis_count++] = flat_axis(p);
    else
        split_by_dimensions(p, &plan);
    if (algorithm == ALGORITHM_HALVING)
        split_into_primes(&plan);
    for (PlanAxis *axis = plan.axes; axis < plan.axes + plan.axis_count; axis++)
        axis->is_ring = algorithm == ALGORITHM_RING && p->op != IR_ALL_TO_ALL &&
                        axis->group.size > 2 && (wanted || topology_is_line(&axis->along));
    return plan;
}

/* A mesh waits for all of a tensor's parts at once, so chunks would gain it nothing. */
static int most_chunks(const Problem *p, const CollectivePlan *plan)
{
    bool may_chunk = has_additions(p) && !plan->axes->is_ring &&
                     !(plan->ends_in_one_shot && plan->axis_count == 1) &&
                     p->topology->target->family != FAMILY_WAFER;
    return may_chunk ? PLAN_MAX_CHUNKS : 1;
}

static void weigh(const Problem *p, CollectivePlan plan, CollectivePlan *best)
{
    for (; plan.chunks <= most_chunks(p, &plan); plan.chunks *= 2) {
        plan.seconds = plan_seconds(p, &plan);
        if (!best->axis_count || plan.seconds < best->seconds)
            *best = plan;
    }
}

CollectivePlan collective_plan(const Topology *topology, IrOp op, ChipGroup group, double bytes,
                               Algorithm wanted)
{
    Problem p = {topology, op, group, bytes};
    CollectivePlan best = {0};
    wanted = wanted == ALGORITHM_ONE_SHOT && op != IR_ALL_REDUCE ? ALGORITHM_DIRECT : wanted;
    for (Algorithm a = ALGORITHM_ONE_SHOT; a < ALGORITHM_COUNT; a++) {
        if (wanted ? a != wanted : a <= ALGORITHM_DIRECT && group.size > MOST_DIRECT)
            continue;
        CollectivePlan plan = draft(&p, a, wanted);
        if (a != ALGORITHM_ONE_SHOT)
            weigh(&p, plan, &best);
        plan.ends_in_one_shot = true;
        if (op == IR_ALL_REDUCE && (a == ALGORITHM_ONE_SHOT || plan.axis_count > 1))
            weigh(&p, plan, &best);
    }
    return best;
}

/* Until the last chunk has been added up. Either the links or the kernels set the pace. */
static double fed_seconds(const Problem *p, const PlanAxis *axis, int chunks, double making)
{
    double size = (double)axis->group.size, part = p->bytes / size;
    double adding = kernel_seconds(p, (size + 1) * part / chunks);
    double last = fmax(chunks * adding, gather_seconds(axis, part / chunks) + adding);
    return fmax(making + scatter_seconds(p, axis, part, chunks), chunks * making + last);
}

void collective_plan_feed(CollectivePlan *plan, const Topology *topology, double bytes,
                          const double making_seconds[PLAN_MAX_CHUNKS + 1])
{
    const double margin = 0.95; /* for the estimates' errors, and for runs at shorter lengths */
    Problem p = {topology, IR_ALL_REDUCE, .bytes = bytes};
    double least = margin * (making_seconds[1] +
                             scatter_seconds(&p, plan->axes, bytes / (double)plan->axes->group.size,
                                             plan->chunks));
    for (int chunks = 2; chunks <= most_chunks(&p, plan) && making_seconds[chunks] > 0;
         chunks *= 2) {
        double seconds = fed_seconds(&p, plan->axes, chunks, making_seconds[chunks]);
        if (seconds >= least)
            continue;
        least = margin * seconds;
        plan->chunks = chunks;
        plan->is_fed = true;
    }
}

void collective_print_plan(Text *text, const CollectivePlan *plan)
{
    const PlanAxis *last = &plan->axes[plan->axis_count - 1];
    text_add(text, algorithm_names[plan->algorithm]);
    for (int i = 0; i < plan->axis_count && plan->axis_count > 1; i++)
        text_format(text, "%s%" PRId64, i ? "x" : " ", plan->axes[i].group.size);
    if (plan->axes->along.links != last->along.links)
        text_add(text, ", within nodes and then between them");
    if (plan->ends_in_one_shot && plan->axis_count > 1)
        text_add(text, ", the last axis in one shot");
    if (plan->chunks > 1)
        text_format(text, ", in %d chunks%s", plan->chunks,
                    plan->is_fed ? " beside its product" : "");
}
