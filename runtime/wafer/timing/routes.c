/* On a grid, a tile that several cores want goes to one of them, the head, and fans out from there.
 * The heads of successive tiles are staggered, so that no one row or column has to carry them all.
 * An exchange gives it to all of them at once. */
#include "runtime/wafer/timing/routes.h"

#include <math.h>

#include "runtime/timing.h"

bool router_start(Router *router, const FloorPlan *plan)
{
    int cores = plan->mesh.width * plan->mesh.height;
    router->target = &plan->program->target;
    return links_start(&router->counter, &plan->mesh, wafer_has_exchange(router->target)) &&
           (router->elements = ARENA_NEW(&router->counter.arena, int64_t, cores)) &&
           (router->senders = ARENA_NEW(&router->counter.arena, int, cores));
}

void router_free(Router *router)
{
    links_free(&router->counter);
}

static int64_t hold_line(Router *router, CorePlace from, CorePlace to, int64_t cycles)
{
    return links_hold_line(&router->counter, router->target, from, to, cycles);
}

static int64_t hold_route(Router *router, CorePlace from, CorePlace to, Route route, int64_t cycles)
{
    if (router->counter.has_exchange) {
        links_hold_inlet(&router->counter, to, cycles);
        return 1;
    }
    CorePlace turn =
        route == ROUTE_ROW_FIRST ? (CorePlace){to.x, from.y} : (CorePlace){from.x, to.y};
    int64_t hops = hold_line(router, from, turn, cycles);
    return hops + hold_line(router, turn, to, cycles);
}

static CorePlace nearer_edge(const Router *router, CorePlace core, Route route)
{
    const Mesh *mesh = router->counter.mesh;
    if (route == ROUTE_ROW_FIRST)
        return (CorePlace){2 * core.x < mesh->width ? -1 : mesh->width, core.y};
    return (CorePlace){core.x, 2 * core.y < mesh->height ? -1 : mesh->height};
}

/* The cores of a box that differ from one only along `dims`. */
typedef struct {
    const CoreGrid *grid;
    const CoreBox *box;
    uint32_t dims;
    int at[GRID_RANK]; /* the first of them */
} Group;

static Group group_of(const Order *order, const CoreTile *tile, uint32_t dims)
{
    Group group = {&order->rectangle->grid, &order->active, dims};
    memcpy(group.at, tile->coordinates, sizeof group.at);
    return group;
}

static CorePlace place_at(const Group *group)
{
    return grid_core_at(group->grid, group->at);
}

/* Whether each row of the rectangle is just the grid's last dimensions. */
static bool is_regular(const CoreGrid *grid)
{
    int cores = 1;
    for (int d = grid->rank - 1; d >= 0 && cores < grid->width; d--)
        cores *= grid->counts[d];
    return cores == grid->width;
}

/* One of some groups. */
typedef struct {
    int64_t index, count;
} Ordinal;

static int64_t along_diagonal(Ordinal group, int64_t members)
{
    return group.index * max_i64(members, group.count) / group.count;
}

/* On a regular grid the heads form a diagonal, which wraps round. Groups whose cores lie between
 * each other's have a diagonal each, or else each could come back to the same few members. On
 * another grid the rows could fall into step with a diagonal, so the head of group g is the
 * fractional part of g times the golden ratio of the way along it. */
static CorePlace find_head(Group group)
{
    const uint32_t golden = 2654435769u; /* times 2^32 */
    Ordinal outer = {0, 1}, inner = {0, 1};
    int64_t members = 1;
    for (int d = 0; d < GRID_RANK; d++) {
        int size = box_size(group.box, d);
        Ordinal *o = members > 1 ? &inner : &outer;
        if (dims_have(group.dims, d))
            members *= size;
        else
            *o = (Ordinal){o->index * size + group.at[d] - group.box->low[d], o->count * size};
    }
    int64_t member =
        is_regular(group.grid)
            ? (along_diagonal(outer, members) + along_diagonal(inner, members)) % members
            : (uint32_t)((outer.index * inner.count + inner.index) * golden) * members >> 32;
    for (int d = GRID_RANK - 1; d >= 0; d--) {
        if (dims_have(group.dims, d)) {
            group.at[d] += (int)(member % box_size(group.box, d));
            member /= box_size(group.box, d);
        }
    }
    return place_at(&group);
}

/* Goes up and down the head's column, and from that along each row that has members. Returns the
 * hops to the farthest. */
static int64_t fan_out(Router *router, Group group, CorePlace head, int64_t cycles)
{
    CorePlace left = place_at(&group), right = left, top = {head.x, left.y};
    int64_t farthest = 0;
    for (bool has_more = true; has_more;) {
        has_more = box_next(group.box, group.dims, group.at);
        CorePlace next = place_at(&group), fork = {head.x, left.y};
        if (has_more && next.y == left.y) {
            right = next;
            continue;
        }
        int64_t west = left.x < head.x ? hold_line(router, fork, left, cycles) : 0;
        int64_t east = right.x > head.x ? hold_line(router, fork, right, cycles) : 0;
        farthest =
            max_i64(farthest, mesh_hops(router->counter.mesh, head, fork) + max_i64(west, east));
        if (has_more)
            left = right = next;
    }
    hold_line(router, head, top, cycles);
    hold_line(router, head, (CorePlace){head.x, left.y}, cycles);
    return farthest;
}

static void count_run(void *context, int sender, int64_t elements)
{
    Router *router = context;
    if (!router->elements[sender])
        router->senders[router->sender_count++] = sender;
    router->elements[sender] += elements;
}

/* One tile's way so far. */
typedef struct {
    int64_t cycles, hops;
} Way;

static Way gather_from_senders(Router *router, const Order *order, CorePlace head)
{
    int width = router->counter.mesh->width;
    int64_t size = dtype_size(order->tensors[ORDER_SOURCE].dtype);
    Way way = {0};
    for (; router->sender_count; router->sender_count--) {
        int index = router->senders[router->sender_count - 1];
        CorePlace sender = {index % width, index / width};
        int64_t cycles = wafer_link_cycles(router->target, router->elements[index] * size);
        router->elements[index] = 0;
        links_hold_port(&router->counter, sender, cycles);
        way.hops = max_i64(way.hops, hold_route(router, sender, head, (Route)order->route, cycles));
        way.cycles += cycles;
    }
    return way;
}

/* The cycles for which so many bytes hold a link on their way to or from the edge. */
static int64_t count_at_edge(Router *router, int64_t bytes)
{
    router->edge_bytes = min_i64(router->edge_bytes + bytes, TIMING_LIMIT);
    return wafer_link_cycles(router->target, bytes);
}

static Way cross_edge(Router *router, CorePlace core, Route route, bool leaves, int64_t bytes)
{
    CorePlace host = nearer_edge(router, core, route);
    int64_t cycles = count_at_edge(router, bytes);
    if (leaves)
        links_hold_port(&router->counter, core, cycles);
    return (Way){cycles,
                 bytes ? hold_line(router, leaves ? core : host, leaves ? host : core, cycles) : 0};
}

/* Each core after the first spends a cycle on a word before it passes that on. */
static Way pass_along(Router *router, Group group, int64_t cycles, int64_t *operations)
{
    Way way = {cycles};
    for (CorePlace from = place_at(&group); box_next(group.box, group.dims, group.at);
         ++*operations) {
        links_hold_port(&router->counter, from, cycles);
        way.hops += hold_route(router, from, place_at(&group), ROUTE_ROW_FIRST, cycles);
        from = place_at(&group);
    }
    return way;
}

static void add_way(const Router *router, Traffic *traffic, Way way, int64_t operations)
{
    traffic->core_cycles = max_i64(traffic->core_cycles, way.cycles);
    traffic->latency =
        max_i64(traffic->latency, way.hops * router->target->mesh.hop_cycles + operations);
}

/* Gives each core of a group what the senders have, in elements of `size`, and what takes the edge
 * so many cycles. A core's own part does not enter the exchange. */
static Way broadcast(Router *router, Group group, int64_t size, int64_t edge_cycles)
{
    int width = router->counter.mesh->width;
    Way way = {edge_cycles};
    for (const int *s = router->senders; s < router->senders + router->sender_count; s++) {
        int64_t cycles = wafer_link_cycles(router->target, router->elements[*s] * size);
        links_hold_port(&router->counter, (CorePlace){*s % width, *s / width}, cycles);
        way.cycles += cycles;
    }
    do {
        CorePlace core = place_at(&group);
        int64_t own = router->elements[core_index(core, width)];
        int64_t cycles = way.cycles - (own ? wafer_link_cycles(router->target, own * size) : 0);
        links_hold_inlet(&router->counter, core, cycles);
        way.hops |= cycles > 0;
    } while (box_next(group.box, group.dims, group.at));
    while (router->sender_count)
        router->elements[router->senders[--router->sender_count]] = 0;
    return way;
}

static CorePlace root_of(const Order *order, Group group)
{
    group.at[order->dimension] = (int)order->root;
    return place_at(&group);
}

static Way cross_exchange(Router *router, const Order *order, Group group, int64_t bytes)
{
    int64_t size = dtype_size(order->tensors[ORDER_RESULT].dtype);
    switch (order->opcode) {
    case WAFER_RECEIVE:
    case WAFER_RECEIVE_PADDED: return broadcast(router, group, size, 0);
    case WAFER_MULTICAST:
        count_run(router, core_index(root_of(order, group), router->counter.mesh->width), bytes);
        return broadcast(router, group, 1, 0);
    case WAFER_OUT: {
        Way way = {count_at_edge(router, bytes), 1};
        links_hold_port(&router->counter, place_at(&group), way.cycles);
        return way;
    }
    default: return broadcast(router, group, size, count_at_edge(router, bytes));
    }
}

static Way cross_grid(Router *router, const Order *order, Group group, int64_t bytes)
{
    CorePlace head = order->opcode == WAFER_MULTICAST ? root_of(order, group) : find_head(group);
    Way way = {wafer_link_cycles(router->target, bytes)};
    switch (order->opcode) {
    case WAFER_RECEIVE:
    case WAFER_RECEIVE_PADDED: way = gather_from_senders(router, order, head); break;
    case WAFER_MULTICAST: links_hold_port(&router->counter, head, way.cycles); break;
    default: way = cross_edge(router, head, (Route)order->route, order->opcode == WAFER_OUT, bytes);
    }
    if (way.cycles)
        way.hops += fan_out(router, group, head, way.cycles);
    return way;
}

static Way cross_fabric(Router *router, const Order *order, Group group, int64_t bytes)
{
    return (router->counter.has_exchange ? cross_exchange : cross_grid)(router, order, group,
                                                                        bytes);
}

static void route_tile(Router *router, const Order *order, const CoreTile *tile, uint32_t shared,
                       Traffic *traffic)
{
    Group group = group_of(order, tile, shared);
    Shape moved = piece_reach(order, tile->piece, order->tensor_count > 1);
    int64_t bytes = shape_elements(&moved) * dtype_size(order->tensors[ORDER_RESULT].dtype);
    int64_t operations = 0;
    Way way = order->opcode == WAFER_REDUCE
                  ? pass_along(router, group, wafer_link_cycles(router->target, bytes), &operations)
                  : cross_fabric(router, order, group, bytes);
    /* The lanes write the tile, its padding included. */
    way.cycles = max_i64(
        way.cycles,
        (int64_t)cost_vector_cycles(router->target, shape_elements(&tile->piece->shape), false));
    add_way(router, traffic, way, operations);
}

/* The stores share what crossed the edge as they do the `stored` addresses. */
static void share_edge_bytes(const Router *router, Span stored, int64_t *bytes)
{
    int64_t held[WAFER_STORE_COUNT], left = router->edge_bytes, rest = stored.end - stored.start;
    wafer_locate(router->target, stored.start, stored.end, held);
    for (int tier = 0; tier < WAFER_HOST && rest; rest -= held[tier++]) {
        double share = (double)held[tier] / (double)rest;
        left -= bytes[tier] = min_i64(llround((double)left * share), left);
    }
    bytes[WAFER_HOST] = left;
}

/* Inputs and outputs have no `stored` addresses. */
static void finish(Router *router, Span stored, Traffic *traffic)
{
    share_edge_bytes(router, stored, traffic->store_bytes);
    router->edge_bytes = 0;
    double latency = 0;
    for (int store = 0; store < WAFER_STORE_COUNT; store++) {
        if (!traffic->store_bytes[store])
            continue;
        Supply supply = wafer_supply(router->target, store);
        double cycles =
            wafer_supply_cycles(router->target, supply, (double)traffic->store_bytes[store]);
        traffic->store_cycles[store] = (int64_t)fmin(ceil(cycles), (double)TIMING_LIMIT);
        latency = fmax(latency, ceil(supply.latency_cycles));
    }
    traffic->latency += (int64_t)latency;
    traffic->links = links_gather(&router->counter);
}

bool route_order(Router *router, const Order *order, const Roster *roster, Traffic *traffic,
                 Error *error)
{
    uint32_t wide = box_wide_dims(&order->active), shared = order_shared_dims(order);
    *traffic = (Traffic){0};
    for (CoreTile tile = {0}; order_next_tile(order, wide & ~shared, &tile);) {
        if (roster && !roster_trace(roster, order, &tile, count_run, router, error))
            return false;
        route_tile(router, order, &tile, shared, traffic);
    }
    const OrderTensor *source = &order->tensors[order->tensor_count > 1];
    finish(router, source->space == SPACE_CONSTANT ? source->span : (Span){0}, traffic);
    return true;
}

Traffic route_code(Router *router, const Rectangle *rectangle)
{
    CoreBox all = box_of_grid(&rectangle->grid);
    Group group = {&rectangle->grid, &all, box_wide_dims(&all)};
    Order load = {.opcode = WAFER_IN, .tensors = {{.dtype = DTYPE_U8}}, .route = ROUTE_ROW_FIRST};
    int64_t start = rectangle->code_address, bytes = rectangle->code_bytes;
    Traffic traffic = {0};
    add_way(router, &traffic, cross_fabric(router, &load, group, bytes), 0);
    finish(router, (Span){start, start + bytes}, &traffic);
    return traffic;
}
