/* Links lie in lines: each row has one eastwards, one westwards and one of ports, and each column
 * one southwards and one northwards. Link i of a line joins its places i - 1 and i. A route adds
 * its load where it joins a line and takes it off where it leaves, so its length costs no time
 * here. At an exchange, a row's inlets take the place of its eastward links. */
#include "runtime/wafer/timing/links.h"

typedef enum { EAST, WEST, PORTS, ROW_LINES } RowLine;
typedef enum { SOUTH, NORTH, COLUMN_LINES } ColumnLine;

LinkCounter links_numbering(const Mesh *mesh, bool has_exchange)
{
    int length = (int)max_i64(mesh->width, mesh->height) + 2;
    return (LinkCounter){mesh, has_exchange, .line_length = length,
                         .link_count =
                             (ROW_LINES * mesh->height + COLUMN_LINES * mesh->width) * length};
}

bool links_start(LinkCounter *counter, const Mesh *mesh, bool has_exchange)
{
    *counter = links_numbering(mesh, has_exchange);
    int lines = counter->link_count / counter->line_length;
    Arena *arena = &counter->arena;
    counter->changes = ARENA_NEW(arena, int64_t, counter->link_count);
    counter->cycles = ARENA_NEW(arena, int64_t, counter->link_count);
    counter->touched = ARENA_NEW(arena, LinkRun, lines);
    counter->runs = ARENA_NEW(arena, LinkRun, lines);
    counter->lines = ARENA_NEW(arena, int, lines);
    return counter->changes && counter->cycles && counter->touched && counter->runs &&
           counter->lines;
}

void links_free(LinkCounter *counter)
{
    arena_free(&counter->arena);
}

static void hold(LinkCounter *counter, int line, int first, int end, int64_t cycles)
{
    LinkRun *touched = &counter->touched[line];
    first += line * counter->line_length;
    end += line * counter->line_length;
    counter->changes[first] += cycles;
    counter->changes[end] -= cycles;
    if (!touched->count) {
        counter->lines[counter->line_count++] = line;
    } else {
        end = (int)max_i64(end, touched->first + touched->count);
        first = (int)min_i64(first, touched->first);
    }
    *touched = (LinkRun){first, end - first};
}

/* From a core of the rim to the host, past any dead or spare cores. */
static int64_t hops_to_host(const Mesh *mesh, const Target *target, CorePlace rim, CorePlace host)
{
    CorePlace real = mesh_physical_place(mesh, rim);
    if (host.y == rim.y)
        return host.x < 0 ? real.x + 1 : target->mesh.cols - real.x;
    return host.y < 0 ? real.y + 1 : target->mesh.rows - real.y;
}

static CorePlace clamp_to_mesh(const Mesh *mesh, CorePlace place)
{
    return (CorePlace){(int)min_i64(max_i64(place.x, 0), mesh->width - 1),
                       (int)min_i64(max_i64(place.y, 0), mesh->height - 1)};
}

int64_t links_hold_line(LinkCounter *counter, const Target *target, CorePlace from, CorePlace to,
                        int64_t cycles)
{
    const Mesh *mesh = counter->mesh;
    bool in_row = from.y == to.y;
    int start = in_row ? from.x : from.y, end = in_row ? to.x : to.y;
    if (start == end)
        return 0;
    int line =
        in_row ? ROW_LINES * from.y + (start < end ? EAST : WEST)
               : ROW_LINES * mesh->height + COLUMN_LINES * from.x + (start < end ? SOUTH : NORTH);
    hold(counter, line, (int)min_i64(start, end) + 1, (int)max_i64(start, end) + 1, cycles);
    CorePlace first = clamp_to_mesh(mesh, from), last = clamp_to_mesh(mesh, to);
    int64_t hops = mesh_hops(mesh, first, last);
    if (first.x != from.x || first.y != from.y)
        hops += hops_to_host(mesh, target, first, from);
    if (last.x != to.x || last.y != to.y)
        hops += hops_to_host(mesh, target, last, to);
    return hops;
}

void links_hold_port(LinkCounter *counter, CorePlace core, int64_t cycles)
{
    hold(counter, ROW_LINES * core.y + PORTS, core.x, core.x + 1, cycles);
}

void links_hold_inlet(LinkCounter *counter, CorePlace core, int64_t cycles)
{
    hold(counter, ROW_LINES * core.y + EAST, core.x, core.x + 1, cycles);
}

static bool is_port_line(const LinkCounter *counter, int line)
{
    return line < ROW_LINES * counter->mesh->height && line % ROW_LINES == PORTS;
}

LinkLoads links_gather(LinkCounter *counter)
{
    LinkLoads loads = {counter->line_count, 0, counter->runs, counter->cycles};
    for (int i = 0; i < counter->line_count; i++) {
        int line = counter->lines[i];
        LinkRun run = counter->runs[i] = counter->touched[line];
        int64_t load = 0, total = 0;
        for (int link = run.first; link < run.first + run.count; link++) {
            total += counter->cycles[loads.link_count++] = load += counter->changes[link];
            loads.most_cycles = max_i64(loads.most_cycles, load);
            counter->changes[link] = 0;
        }
        counter->changes[run.first + run.count] = 0;
        counter->touched[line].count = 0;
        loads.total_cycles += is_port_line(counter, line) ? 0 : total;
    }
    counter->line_count = 0;
    return loads;
}

bool links_equal(const LinkLoads *a, const LinkLoads *b)
{
    return a->run_count == b->run_count && a->link_count == b->link_count &&
           memcmp(a->runs, b->runs, (size_t)a->run_count * sizeof *a->runs) == 0 &&
           memcmp(a->cycles, b->cycles, (size_t)a->link_count * sizeof *a->cycles) == 0;
}

bool links_keep(LinkLoads *loads, Arena *arena)
{
    loads->runs = arena_copy(arena, loads->runs, (size_t)loads->run_count, sizeof *loads->runs);
    loads->cycles =
        arena_copy(arena, loads->cycles, (size_t)loads->link_count, sizeof *loads->cycles);
    return loads->runs && loads->cycles;
}

bool links_ends(const LinkCounter *counter, int link, CorePlace *from, CorePlace *to)
{
    int line = link / counter->line_length, i = link % counter->line_length;
    if (counter->has_exchange) {
        *from = *to = (CorePlace){i, line / ROW_LINES};
        return true;
    }
    int past_rows = line - ROW_LINES * counter->mesh->height;
    bool in_row = past_rows < 0;
    bool ascends = in_row ? line % ROW_LINES == EAST : past_rows % COLUMN_LINES == SOUTH;
    int start = i - ascends, end = i - !ascends;
    *from = in_row ? (CorePlace){start, line / ROW_LINES}
                   : (CorePlace){past_rows / COLUMN_LINES, start};
    *to = in_row ? (CorePlace){end, from->y} : (CorePlace){from->x, end};
    return !is_port_line(counter, line);
}
