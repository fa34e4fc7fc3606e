/* How full each memory is while a kernel runs, and at the peak. */
#include "cli/profile.h"

enum { REGISTERS = HELD_COUNT, MEMORY_COUNT };
enum { UNKNOWN = -1, REGISTER_BYTES = 4 };

typedef struct {
    int64_t bytes[MEMORY_COUNT];
} Use;

static Use unknown_use(void)
{
    Use use;
    for (int m = 0; m < MEMORY_COUNT; m++)
        use.bytes[m] = UNKNOWN;
    return use;
}

static Use capacities(const Target *target)
{
    return (Use){{[HELD_DRAM] = target->dram.size_bytes,
                  [HELD_SRAM] = target->sram.size_bytes,
                  [HELD_SCRATCHPAD] = target->scratchpad.size_bytes,
                  [HELD_ACCUMULATOR] = target->accumulator.size_bytes,
                  [REGISTERS] = target->cores.register_bytes}};
}

/* Launches and rectangles say what they take of a core. The rest only the compiler knows. */
static Use use_of(const Program *program, const kiln_profile *profile, int k)
{
    Use use = unknown_use();
    if (k != KILN_OUTSIDE_KERNELS && program->kernels.items[k].tiles)
        memcpy(use.bytes, program->kernels.items[k].held_bytes, HELD_COUNT * sizeof(int64_t));
    kiln_launch launch;
    kiln_placement at;
    if (kiln_profile_launch(profile, k, &launch)) {
        double grid = (double)launch.grid[0] * (double)launch.grid[1] * (double)launch.grid[2];
        int64_t blocks = launch.blocks_per_core, cores = program->target.cores.count;
        blocks = grid < (double)(blocks * cores) ? ceil_div((int64_t)grid, cores) : blocks;
        use.bytes[HELD_SCRATCHPAD] = blocks * launch.shared_bytes;
        use.bytes[REGISTERS] = blocks * launch.threads * launch.registers * REGISTER_BYTES;
    } else if (kiln_profile_placement(profile, k, &at)) {
        use.bytes[HELD_SCRATCHPAD] = at.fullest_bytes;
    }
    return use;
}

static json_t *use_json(Use use, Use capacity)
{
    static const char *const keys[MEMORY_COUNT] = {[HELD_DRAM] = "dram",
                                                   [HELD_SRAM] = "sram",
                                                   [HELD_SCRATCHPAD] = "scratchpad",
                                                   [HELD_ACCUMULATOR] = "accumulator",
                                                   [REGISTERS] = "registers"};
    json_t *object = json_object();
    for (int m = 0; m < MEMORY_COUNT; m++) {
        if (capacity.bytes[m] && use.bytes[m] != UNKNOWN)
            report_set(object, keys[m], json_integer(use.bytes[m]));
    }
    return object;
}

void profile_add_memory(json_t *json, const Program *program, const kiln_profile *profile)
{
    Use capacity = capacities(&program->target);
    Use peak = use_of(program, profile, KILN_OUTSIDE_KERNELS);
    for (int k = 0; k < program->kernels.count; k++) {
        Use use = use_of(program, profile, k);
        for (int m = 0; m < MEMORY_COUNT; m++)
            peak.bytes[m] = max_i64(peak.bytes[m], use.bytes[m]);
        report_set(json_array_get(json_object_get(json, "kernels"), (size_t)k), "memory_bytes",
                   use_json(use, capacity));
    }
    /* With the gaps between tensors, which the machine needs room for too. */
    peak.bytes[HELD_DRAM] = program_chip_constant_bytes(program) + program_working_bytes(program) +
                            program->state_bytes;
    peak.bytes[HELD_SRAM] = program->sram_bytes;
    report_set(json, "memory_bytes", use_json(peak, capacity));
    report_set(json, "capacity_bytes", use_json(capacity, capacity));
    report_set(json, "constant_bytes", json_integer(program_chip_constant_bytes(program)));
}
