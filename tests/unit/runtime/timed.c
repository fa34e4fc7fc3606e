#include "tests/unit/runtime/timed.h"

#include "targets/assembly.h"

static const char *const settings[] = {
    "clock.frequency=1GHz",  "cores.count=2",          "cores.launch=100ns", "vector.lanes=32",
    "scratchpad.latency=20", "cache.bandwidth=64GB/s", "cache.latency=50",   "dram.sustained=1",
    "dram.bandwidth=64GB/s", "dram.latency=100ns",     "cores.port=32",
};

bool try_timing(const char *code, int64_t max_steps, Arena *arena, Timing *timing, Error *error)
{
    Text text = {0};
    text_add(&text, ".target \"simt\"\n");
    for (int i = 0; i < COUNT_OF(settings); i++)
        text_format(&text, ".set \"%s\"\n", settings[i]);
    text_format(&text, "%s\nhalt\n.dram 0x40000000\n", code);
    Program *program = assembly_parse("test.kasm", text_string(&text), NULL, error);
    ASSERT_OK(program, error);
    text_free(&text);
    bool ok = timing_simulate(program, program->entries.items, (RunLimits){max_steps}, arena,
                              timing, error);
    program_destroy(program);
    return ok;
}

TimingCounts counts_of(const char *code)
{
    Arena arena = {0};
    Error error = {0};
    Timing timing;
    ASSERT_OK(try_timing(code, 0, &arena, &timing, &error), &error);
    arena_free(&arena);
    return timing.total;
}
