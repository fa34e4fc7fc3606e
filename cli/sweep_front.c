/* Marks each workload's Pareto front of latency, energy and area. In sorted order only an earlier
 * point can beat a later one, and if any does then one on the front does. */
#include <stdlib.h>

#include "cli/sweep.h"

static const char *const goals[] = {"seconds", "energy_joules", "area_mm2"};

typedef struct {
    SweepPoint *point;
    double costs[COUNT_OF(goals)];
} Entrant;

static int cheapest_first(const void *a, const void *b)
{
    const Entrant *first = a, *second = b;
    if (first->point->workload != second->point->workload)
        return first->point->workload - second->point->workload;
    for (int g = 0; g < COUNT_OF(goals); g++) {
        if (first->costs[g] != second->costs[g])
            return first->costs[g] < second->costs[g] ? -1 : 1;
    }
    return 0;
}

static bool beats(const Entrant *first, const Entrant *second)
{
    bool is_better = false;
    for (int g = 0; g < COUNT_OF(goals); g++) {
        if (first->costs[g] > second->costs[g])
            return false;
        is_better |= first->costs[g] < second->costs[g];
    }
    return is_better;
}

bool sweep_find_front(Sweep *sweep)
{
    Entrant *entrants = ARENA_NEW(&sweep->call->arena, Entrant, sweep->points.count);
    if (!entrants)
        return error_no_memory(&sweep->call->error);
    int count = 0;
    for (int p = 0; p < sweep->points.count; p++) {
        Entrant entrant = {&sweep->points.items[p]};
        for (int g = 0; g < COUNT_OF(goals); g++)
            entrant.costs[g] = json_number_value(sweep_figure(entrant.point, goals[g]));
        if (sweep_is_ok(entrant.point))
            entrants[count++] = entrant;
    }
    qsort(entrants, (size_t)count, sizeof *entrants, cheapest_first);
    for (int i = 0, front = 0; i < count; i++) { /* the front gathers at the start, without ties */
        Entrant entrant = entrants[i];
        if (front && entrants[0].point->workload != entrant.point->workload)
            front = 0;
        entrant.point->is_on_front = true;
        for (int f = front - 1; f >= 0 && entrant.point->is_on_front; f--)
            entrant.point->is_on_front = !beats(&entrants[f], &entrant);
        if (entrant.point->is_on_front &&
            (!front || cheapest_first(&entrants[front - 1], &entrant)))
            entrants[front++] = entrant;
    }
    return true;
}
