/* A lower clock leaves DRAM as fast as it was, so a run takes fewer cycles and has to be simulated
 * again. Each simulation refines a closed form, which proposes the next clock. */
#include "runtime/power_cap.h"

#include <math.h>

#include "runtime/energy.h"

/* The clock is a whole number of steps, of which the described one has FULL_CLOCK. */
enum { FULL_CLOCK = 200, LOWEST_CLOCK = 10 };

/* The voltage follows the clock down to a floor, and energy goes with its square. */
static double energy_share(int steps)
{
    const double lowest_voltage = 0.6;
    double voltage = fmax((double)steps / FULL_CLOCK, lowest_voltage);
    return voltage * voltage;
}

static void set_clock(Target *running, const Target *described, int steps)
{
    double share = (double)steps / FULL_CLOCK;
    running->clock.frequency_hz = described->clock.frequency_hz * share;
    running->cache.bytes_per_second = described->cache.bytes_per_second * share;
    running->sram.bytes_per_second = described->sram.bytes_per_second * share;
    running->energy.scale = described->energy.scale * energy_share(steps);
}

/* One simulation, as a run among many that follow each other as closely as they can. */
typedef struct {
    int steps;
    double seconds;
    Energy energy;
} Point;

static void measure(Point *point, const Target *running, TimingCounts total)
{
    total.cycles = timing_interval_cycles(&total);
    point->seconds = (double)total.cycles / running->clock.frequency_hz;
    point->energy = energy_of(running, &total);
}

/* The highest clock between two bounds that seems to keep within the cap, or else the lower bound.
 * The time is taken to be a fixed part and one that follows the clock, through both points. */
static int propose(const Target *target, const Point *last, const Point *before, int low, int high)
{
    double slope = last->seconds * last->steps;
    if (before->steps)
        slope =
            fmax((last->seconds - before->seconds) / (1.0 / last->steps - 1.0 / before->steps), 0);
    const Energy *energy = &last->energy;
    double off_chip =
        energy->parts[ENERGY_DRAM] + energy->parts[ENERGY_IO] + energy->parts[ENERGY_INTERCONNECT];
    int steps = high;
    for (; steps > low; steps--) {
        double seconds = last->seconds + slope * (1.0 / steps - 1.0 / last->steps);
        double joules =
            energy->on_chip * energy_share(steps) / energy_share(last->steps) + off_chip;
        if (joules <= (target->power.cap_watts - target->power.static_watts) * seconds)
            break;
    }
    return steps;
}

static bool is_within_cap(const Target *target, const Point *point)
{
    return target->power.cap_watts == 0 ||
           point->energy.total <= target->power.cap_watts * point->seconds;
}

bool power_cap_simulate(const Program *program, const ProgramEntry *entry, TimingRequest request,
                        Arena *arena, Program *running, Timing *timing, Error *error)
{
    const Target *target = &program->target;
    *running = *program;
    Point before = {0}, point = {FULL_CLOCK};
    /* `low` is the highest clock that has been seen to keep within the cap, and all above `high`
     * are taken not to. */
    for (int low = LOWEST_CLOCK, high = FULL_CLOCK;;) {
        set_clock(&running->target, target, point.steps);
        if (!timing_run(running, entry, request, arena, timing, error))
            return false;
        measure(&point, &running->target, timing->total);
        if (is_within_cap(target, &point))
            low = point.steps;
        else
            high = point.steps - 1;
        int next = propose(target, &point, &before, low, (int)max_i64(high, low));
        if (next == point.steps)
            break;
        before = point;
        point.steps = next;
    }
    timing->mfu *= (double)point.steps / FULL_CLOCK;
    return is_within_cap(target, &point) ||
           ARRAY_PUSH(arena, &timing->assumptions,
                      "the power cap is exceeded, even at the lowest clock") ||
           error_no_memory(error);
}
