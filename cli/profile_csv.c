/* A profile as CSV. The columns are the same for every family, and new ones go at the end. */
#include "cli/csv.h"
#include "cli/profile.h"
#include "runtime/energy.h"

/* A column has the name of its key, unless it gives a path. */
typedef struct {
    const char *name, *path;
} Column;

static const Column kernel_columns[] = {
    {"index"},
    {"name"},
    {"node"},
    {"nodes"},
    {"operators"},
    {"cycles"},
    {"seconds"},
    {"start_cycle"},
    {"end_cycle"},
    {"overlap_cycles"},
    {"active_cycles"},
    {"bound"},
    {"macs"},
    {"operations"},
    {"mfu"},
    {"operations_per_byte"},
    {"operations_per_second"},
    {"instructions"},
    {"dram_bytes"},
    {"sram_bytes"},
    {"l2_bytes"},
    {"mesh_bytes"},
    {"io_bytes"},
    {"matrix_busy_cycles"},
    {"vector_busy_cycles"},
    {"dram_busy_cycles"},
    {"energy_joules"},
    {"dram_held_bytes", "memory_bytes.dram"},
    {"sram_held_bytes", "memory_bytes.sram"},
    {"scratchpad_held_bytes", "memory_bytes.scratchpad"},
    {"accumulator_held_bytes", "memory_bytes.accumulator"},
    {"registers_held_bytes", "memory_bytes.registers"},
    {"blocks"},
    {"waves"},
    {"occupancy", "launch.occupancy"},
    {"coalescing"},
    {"l2_hit_rate"},
    {"cores"},
    {"interval_cycles"},
};

static const Column node_columns[] = {{"name"}, {"operator"}, {"fate"},  {"fused_into"},
                                      {"pass"}, {"kernels"},  {"cycles"}};

/* With a NULL row, each of these adds to the header. */

static void add_columns(Csv *csv, const json_t *row, const Column *columns, int count)
{
    for (const Column *column = columns; column < columns + count; column++) {
        if (row)
            csv_value(csv, report_get(row, column->path ? column->path : column->name));
        else
            csv_string(csv, column->name);
    }
}

/* Of the shares in an object, in which a missing one is zero. */
static void add_share(Csv *csv, const json_t *shares, const char *key, const char *ending)
{
    if (shares && !json_object_get(shares, key))
        csv_string(csv, "0");
    else
        csv_member(csv, shares, key, ending);
}

void profile_add_conditions_csv(Csv *csv, const json_t *json, const char *ending)
{
    static const char *const keys[] = {"target", "changes", "precision", "options", "batch"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        csv_member(csv, json_object_get(json, "conditions"), keys[i], ending);
    csv_member(csv, json, "assumptions", ending);
}

static void add_kernel_row(Csv *csv, const json_t *json, const json_t *kernel)
{
    add_columns(csv, kernel, kernel_columns, COUNT_OF(kernel_columns));
    for (int bound = 0; bound < BOUND_COUNT; bound++)
        add_share(csv, json_object_get(kernel, "cycles_by_bound"), bound_names[bound],
                  "_bound_cycles");
    for (EnergyPart part = 0; part < ENERGY_PART_COUNT; part++)
        add_share(csv, json_object_get(kernel, "joules_by_part"), energy_part_name(part),
                  "_joules");
    profile_add_conditions_csv(csv, kernel ? json : NULL, "");
    csv_end_row(csv);
}

void profile_print_kernels_csv(Text *text, const json_t *json)
{
    Csv csv = {text};
    const json_t *kernels = json_object_get(json, "kernels");
    const json_t *outside = json_object_get(json, "outside_kernels");
    add_kernel_row(&csv, json, NULL);
    for (size_t k = 0; k < json_array_size(kernels); k++)
        add_kernel_row(&csv, json, json_array_get(kernels, k));
    if (json_is_object(outside))
        add_kernel_row(&csv, json, outside);
}

static void add_node_row(Csv *csv, const json_t *json, const json_t *node)
{
    add_columns(csv, node, node_columns, COUNT_OF(node_columns));
    profile_add_conditions_csv(csv, node ? json : NULL, "");
    csv_end_row(csv);
}

void profile_print_nodes_csv(Text *text, const json_t *json)
{
    Csv csv = {text};
    const json_t *nodes = json_object_get(json, "nodes");
    add_node_row(&csv, json, NULL);
    for (size_t i = 0; i < json_array_size(nodes); i++)
        add_node_row(&csv, json, json_array_get(nodes, i));
}
