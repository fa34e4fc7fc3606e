/* The tables of elements and attributes, and looking things up in them. */
#include "targets/target_schema.h"

#include <inttypes.h>
#include <stdio.h>

#include "targets/simt_isa.h"

#define MEMBER(type, member) offsetof(type, member), sizeof(((type *)0)->member)
#define AT(member) MEMBER(Target, member)
#define NUMBER(quantity, low, high) FIELD_NUMBER, QUANTITY_##quantity, (low), (high)
#define CHOICE(list) FIELD_CHOICE, .choices = (list)
#define WORD(list) FIELD_WORD, .choices = (list)
#define REQUIRED NULL
#define SYSTOLIC .families = 1 << FAMILY_SYSTOLIC
#define SIMT .families = 1 << FAMILY_SIMT
#define WAFER .families = 1 << FAMILY_WAFER
#define NOT_WAFER .families = 1 << FAMILY_SYSTOLIC | 1 << FAMILY_SIMT

#define KIB 0x1p10
#define GIB 0x1p30

static const char *const families[] = {[FAMILY_SYSTOLIC - 1] = "systolic",
                                       [FAMILY_SIMT - 1] = "simt",
                                       [FAMILY_WAFER - 1] = "wafer",
                                       NULL};
static const char *const syncs[] = {[SYNC_DATAFLOW - 1] = "dataflow", [SYNC_BSP - 1] = "bsp", NULL};
static const char *const dataflows[] = {
    [DATAFLOW_WS - 1] = "ws", [DATAFLOW_OS - 1] = "os", [DATAFLOW_IS - 1] = "is", NULL};
static const char *const preloads[] = {
    [PRELOAD_OVERLAPPED - 1] = "overlapped", [PRELOAD_SERIAL - 1] = "serial", NULL};
static const char *const answers[] = {[FLOATS_YES - 1] = "yes", [FLOATS_NO - 1] = "no", NULL};
static const char *const overflows[] = {
    [OVERFLOW_WRAP - 1] = "wrap", [OVERFLOW_SATURATE - 1] = "saturate", NULL};
static const char *const roundings[] = {[ROUNDING_HALF_UP - 1] = "half-up",
                                        [ROUNDING_HALF_EVEN - 1] = "half-even",
                                        [ROUNDING_HALF_AWAY - 1] = "half-away",
                                        [ROUNDING_FLOOR - 1] = "floor",
                                        [ROUNDING_TRUNCATE - 1] = "truncate",
                                        [ROUNDING_DOUBLE - 1] = "double",
                                        NULL};
static const char *const formats[] = {"f64",   "f32",   "tf32", "bf16", "f16", "f8",  "mxfp8",
                                      "mxfp4", "nvfp4", "i8",   "i16",  "i32", "i64", NULL};

/* The instruction set fixes the type of the sums. The formats that are not element types are
 * narrow floats. */
static const char *accumulator_of(const char *format)
{
    DType input = dtype_from_name(format, strlen(format));
    return dtype_name(input == DTYPE_NONE ? DTYPE_F32 : dtype_accumulator(input));
}

/* Each row: number, name, default, meaning, member, values, family. Numbers leave room in each
 * element. */
// clang-format off
static const TargetField root_fields[] = {
    {1, "name", "custom", "What reports call the machine; a file's name stands in for it",
     AT(name), WORD(NULL)},
    {2, "family", REQUIRED, "The kind of machine, and so its instruction set",
     AT(family), CHOICE(families)},
};
static const TargetField clock_fields[] = {
    {100, "frequency", REQUIRED, "Cycles a second",
     AT(clock.frequency_hz), NUMBER(FREQUENCY, 1e3, 1e11)},
};
static const TargetField cores_fields[] = {
    {200, "count", "1", "Cores on the chip",
     AT(cores.count), NUMBER(COUNT, 1, 65536), NOT_WAFER},
    {201, "queue", "64", "Instructions that each unit's queue holds",
     AT(cores.queue), NUMBER(COUNT, 1, 65536), SYSTOLIC},
    {202, "barrier", "50 cycles", "From the last of several cores reaching a barrier until they all go on",
     AT(cores.barrier_cycles), NUMBER(CYCLES, 0, 65536), SYSTOLIC},
    {210, "warp", "32", "Lanes in a warp: a power of two",
     AT(cores.warp), NUMBER(COUNT, 4, SIMT_MAX_WARP), SIMT},
    {211, "warps", "64", "Warps that a core holds at once",
     AT(cores.warps), NUMBER(COUNT, 1, 4096), SIMT},
    {212, "registers", "256 KiB", "A core's lane registers: at least 64 for each lane of one warp",
     AT(cores.register_bytes), NUMBER(SIZE, KIB, GIB), SIMT},
    {213, "launch", "2 us", "The time that starting a launch takes",
     AT(cores.launch_seconds), NUMBER(TIME, 0, 0.1), SIMT},
    {214, "threads", "1024", "The most threads in a block: at least one warp",
     AT(cores.threads), NUMBER(COUNT, 4, SIMT_MAX_THREADS), SIMT},
    {215, "blocks", "32", "Blocks that a core holds at once",
     AT(cores.blocks), NUMBER(COUNT, 1, 4096), SIMT},
    {216, "issue", "4", "Instructions that a core issues in a cycle, each for another warp",
     AT(cores.issue), NUMBER(COUNT, 1, 4096), SIMT},
    {217, "port", "64 B", "The most that a core moves to or from global memory in a cycle",
     AT(cores.port_bytes), NUMBER(SIZE, 1, GIB), SIMT},
};
static const TargetField matrix_fields[] = {
    {300, "count", "1", "Matrix units in a core",
     AT(matrix.count), NUMBER(COUNT, 1, 1024), SYSTOLIC},
    {300, "count", "1", "Matrix units in a core; with 0, or without a format, there is none",
     AT(matrix.count), NUMBER(COUNT, 0, 1024), SIMT},
    {301, "rows", REQUIRED, "Rows of the array",
     AT(matrix.rows), NUMBER(COUNT, 1, 16384), SYSTOLIC},
    {302, "cols", REQUIRED, "Columns of the array",
     AT(matrix.cols), NUMBER(COUNT, 1, 16384), SYSTOLIC},
    {303, "dataflow", "ws", "What stays in the array: weights, outputs or inputs",
     AT(matrix.dataflow), CHOICE(dataflows), SYSTOLIC},
    {304, "preload", "overlapped", "Whether the next tile is loaded while this one computes",
     AT(matrix.preload), CHOICE(preloads), SYSTOLIC},
    {305, "sparse", "1", "Scales a format's `rate` where an operand is [2:4 sparse](sparsity.md)",
     AT(matrix.sparse), NUMBER(RATIO, 1, 2), NOT_WAFER},
    {310, "macs", "256", "A unit's multiply-adds a cycle",
     AT(matrix.macs), NUMBER(COUNT, 1, 1048576), SIMT},
    {311, "shape", "16x8x16", "The M, N and K of one step; M x N is a multiple of `cores.warp`",
     AT(matrix.shape), FIELD_SHAPE, .low = 1, .high = 256, SIMT},
};
static const TargetField format_fields[] = {
    {400, "input", REQUIRED, "The format of the operands; `i8` serves for `u8` too",
     MEMBER(TargetFormat, input), WORD(formats), NOT_WAFER},
    {401, "accumulate", NULL, "The type of the sums: `f32` or `i32`, or a 64-bit input's own",
     MEMBER(TargetFormat, accumulate), WORD(NULL), .implied = accumulator_of, NOT_WAFER},
    {402, "rate", "1", "Scales the multiply-adds a cycle: one for each cell, or `matrix.macs`",
     MEMBER(TargetFormat, rate), NUMBER(RATIO, 0.0001, 1024), NOT_WAFER},
};
static const TargetField vector_fields[] = {
    {500, "lanes", REQUIRED, "Operations a cycle",
     AT(vector.lanes), NUMBER(COUNT, 1, 1048576)},
    {501, "slow", "8 cycles", "A lane's time for a division or a transcendental function",
     AT(vector.slow_cycles), NUMBER(CYCLES, 1, 4096)},
    {510, "latency", "4 cycles", "From an operation to one that can use its result",
     AT(vector.latency_cycles), NUMBER(CYCLES, 1, 4096), SIMT},
};
static const TargetField arithmetic_fields[] = {
    {1300, "floats", "yes", "Whether a program may hold floats; without them, float matrix formats count as absent",
     AT(arithmetic.floats), CHOICE(answers)},
    {1301, "sum", "32 bit", "The width of a sum of products of 8- or 16-bit integers",
     AT(arithmetic.sum_bits), NUMBER(WIDTH, 8, 32)},
    {1302, "overflow", "wrap", "What such a sum does when a multiply-add takes it past that width",
     AT(arithmetic.overflow), CHOICE(overflows)},
    {1303, "rounding", "half-up", "How the compiler has `rescale` round",
     AT(arithmetic.rounding), CHOICE(roundings)},
};
static const TargetField accumulator_fields[] = {
    {600, "size", REQUIRED, "A core's memory for the matrix unit's results",
     AT(accumulator.size_bytes), NUMBER(SIZE, TARGET_MIN_ACCUMULATOR_BYTES, 64 * GIB), SYSTOLIC},
};
static const TargetField scratchpad_fields[] = {
    {700, "size", REQUIRED, "A core's memory for operands; on `simt`, its shared memory; on `wafer`, all that it has, for code too",
     AT(scratchpad.size_bytes), NUMBER(SIZE, TARGET_MIN_SCRATCHPAD_BYTES, 64 * GIB)},
    {710, "banks", "32", "Banks, each of which delivers 4 bytes a cycle",
     AT(scratchpad.banks), NUMBER(COUNT, 1, 1024), SIMT},
    {711, "latency", "24 cycles", "From a load to its value",
     AT(scratchpad.latency_cycles), NUMBER(CYCLES, 1, 4096), SIMT},
};
static const TargetField cache_fields[] = {
    {900, "size", "0 B", "The L2 cache that all cores share; with 0 there is none",
     AT(cache.size_bytes), NUMBER(SIZE, 0, 64 * GIB), SIMT},
    {901, "bandwidth", "0 B/s", "Its peak, for all cores together; a cache needs at least 1 kB/s",
     AT(cache.bytes_per_second), NUMBER(BANDWIDTH, 0, 1e17), SIMT},
    {902, "latency", "200 cycles", "From a load that hits to its value",
     AT(cache.latency_cycles), NUMBER(CYCLES, 1, 65536), SIMT},
};
static const TargetField dram_fields[] = {
    {800, "size", REQUIRED, "Memory for inputs, outputs, temporaries, constants and state",
     AT(dram.size_bytes), NUMBER(SIZE, KIB, 65536 * GIB), NOT_WAFER},
    {801, "bandwidth", REQUIRED, "The peak, shared by reads and writes",
     AT(dram.bytes_per_second), NUMBER(BANDWIDTH, 1e3, 1e17), NOT_WAFER},
    {802, "sustained", "1", "The fraction of the peak that transfers reach",
     AT(dram.sustained), NUMBER(RATIO, 0.001, 1), NOT_WAFER},
    {803, "latency", "100 ns", "From a request to its first byte",
     AT(dram.latency_seconds), NUMBER(TIME, 0, 0.1), NOT_WAFER},
    {804, "burst", "64 B", "The aligned block in which data moves",
     AT(dram.burst_bytes), NUMBER(SIZE, 1, 64 * KIB), NOT_WAFER},
};
static const TargetField mesh_fields[] = {
    {1000, "rows", REQUIRED, "Rows of cores",
     AT(mesh.rows), NUMBER(COUNT, 1, TARGET_MAX_MESH_SIDE), WAFER},
    {1001, "cols", REQUIRED, "Cores in a row",
     AT(mesh.cols), NUMBER(COUNT, 1, TARGET_MAX_MESH_SIDE), WAFER},
    {1002, "link", "32 bit", "What a link between neighbours carries in a cycle, each way",
     AT(mesh.link_bits), NUMBER(WIDTH, 1, 1048576), WAFER},
    {1003, "hop", "1 cycle", "The time that a word takes from one core to the next",
     AT(mesh.hop_cycles), NUMBER(CYCLES, 0, 4096), WAFER},
    {1004, "sync", "dataflow", "Whether data sets off work, or all cores compute and exchange in turn",
     AT(mesh.sync), CHOICE(syncs), WAFER},
};
static const TargetField defects_fields[] = {
    {1100, "rate", "0", "The chance that a core is dead",
     AT(defects.rate), NUMBER(RATIO, 0, 1), WAFER},
    {1101, "seed", "1", "Chooses which cores those are",
     AT(defects.seed), NUMBER(COUNT, 0, 0x1p53), WAFER},
    {1102, "dead", "", "More dead cores, each a column and a row from 0, as in `3,0 17,200`",
     AT(defects.dead), FIELD_CORES, WAFER},
};
static const TargetField io_fields[] = {
    {1200, "bandwidth", REQUIRED, "Between the host and the mesh's edge, shared by both directions",
     AT(io.bytes_per_second), NUMBER(BANDWIDTH, 1e3, 1e17), WAFER},
};
// clang-format on

#define FIELDS(list) (list), COUNT_OF(list)

static const TargetElement elements[] = {
    {"target", FIELDS(root_fields)},
    {"clock", FIELDS(clock_fields)},
    {"cores", FIELDS(cores_fields)},
    {"mesh", FIELDS(mesh_fields)},
    {"matrix", FIELDS(matrix_fields)},
    {"matrix.format", FIELDS(format_fields), TARGET_MAX_FORMATS, offsetof(Target, matrix.formats),
     sizeof(TargetFormat), offsetof(Target, matrix.format_count)},
    {"vector", FIELDS(vector_fields)},
    {"arithmetic", FIELDS(arithmetic_fields)},
    {"accumulator", FIELDS(accumulator_fields)},
    {"scratchpad", FIELDS(scratchpad_fields)},
    {"cache", FIELDS(cache_fields)},
    {"dram", FIELDS(dram_fields)},
    {"defects", FIELDS(defects_fields)},
    {"io", FIELDS(io_fields)},
};

_Static_assert(sizeof(Family) == sizeof(int) && sizeof(Dataflow) == sizeof(int) &&
                   sizeof(Preload) == sizeof(int) && sizeof(MeshSync) == sizeof(int) &&
                   sizeof(Floats) == sizeof(int) && sizeof(Overflow) == sizeof(int) &&
                   sizeof(Rounding) == sizeof(int),
               "a choice is read and written as an int");

const TargetElement *schema_element(int index)
{
    return index < COUNT_OF(elements) ? &elements[index] : NULL;
}

bool schema_fail_nearest(const Nearest *nearest, const char *problem, Error *error)
{
    Text word = {0};
    text_quote(&word, nearest->word);
    error_set(error, ERROR_INPUT, "%s %s; did you mean \"%s\"?", problem, text_string(&word),
              nearest->best);
    text_free(&word);
    return false;
}

const char *target_family_name(Family family)
{
    return families[family - 1];
}

static bool element_applies(const TargetElement *element, const Target *target)
{
    for (int i = 0; i < element->field_count; i++)
        if (field_applies(&element->fields[i], target))
            return true;
    return false;
}

void field_print_families(Text *text, const TargetField *field)
{
    for (int i = 0, listed = 0; families[i]; i++)
        if (field->families >> (i + 1) & 1)
            text_format(text, "%s%s", listed++ ? " and " : "", families[i]);
}

/* `attribute` is empty if the machine lacks the whole element. */
static void fail_foreign(const Target *target, const TargetElement *element, const char *attribute,
                         Error *error)
{
    const char *dot = *attribute ? "." : "";
    TargetField owners = {0};
    for (int i = 0; i < element->field_count; i++)
        if (!*attribute || strcmp(element->fields[i].name, attribute) == 0)
            owners.families |= element->fields[i].families;
    Text names = {0};
    field_print_families(&names, &owners);
    if (target->family)
        error_set(error, ERROR_INPUT, "%s%s%s belongs to the %s %s, and this machine is %s",
                  element->name, dot, attribute, text_string(&names),
                  __builtin_popcount(owners.families) > 1 ? "families" : "family",
                  target_family_name(target->family));
    else
        error_set(error, ERROR_INPUT, "target.family is missing, and must come before %s%s%s",
                  element->name, dot, attribute);
    text_free(&names);
}

const TargetElement *schema_find_element(const Target *target, const char *name, Error *error)
{
    Nearest nearest = {.word = name};
    for (int i = 0; i < COUNT_OF(elements); i++) {
        bool is_named = strcmp(elements[i].name, name) == 0;
        if (element_applies(&elements[i], target)) {
            if (is_named)
                return &elements[i];
            nearest_offer(&nearest, elements[i].name);
        } else if (is_named) {
            fail_foreign(target, &elements[i], "", error);
            return NULL;
        }
    }
    schema_fail_nearest(&nearest, "unknown element", error);
    return NULL;
}

const TargetField *schema_find_field(const Target *target, const TargetElement *element,
                                     const char *name, Error *error)
{
    Nearest nearest = {.word = name};
    bool is_foreign = false;
    for (int i = 0; i < element->field_count; i++) {
        const TargetField *field = &element->fields[i];
        if (strcmp(field->name, name) == 0) {
            if (field_applies(field, target))
                return field;
            is_foreign = true;
        }
        if (field_applies(field, target) || !target->family)
            nearest_offer(&nearest, field->name);
    }
    if (is_foreign) {
        fail_foreign(target, element, name, error);
    } else {
        schema_fail_nearest(&nearest, "unknown attribute", error);
        error_prefix(error, "%s", element->name);
    }
    return NULL;
}

int schema_item_count(const Target *target, const TargetElement *element)
{
    if (element->capacity)
        return *(const int *)((const char *)target + element->count_offset);
    return element_applies(element, target);
}

static size_t slot_offset(TargetSlot slot)
{
    return slot.element->items_offset + (size_t)slot.item * slot.element->item_size +
           slot.field->offset;
}

void *slot_data(Target *target, TargetSlot slot)
{
    return (char *)target + slot_offset(slot);
}

const void *slot_const_data(const Target *target, TargetSlot slot)
{
    return (const char *)target + slot_offset(slot);
}

const char *slot_key(const Target *target, TargetSlot slot)
{
    slot.field = &slot.element->fields[0];
    return slot.element->capacity ? slot_const_data(target, slot) : NULL;
}

static const char *choice_name(const TargetField *field, int value)
{
    for (int i = 0; field->choices[i]; i++)
        if (value == i + 1)
            return field->choices[i];
    return "?";
}

void slot_describe(const Target *target, TargetSlot slot, TargetAttribute *attribute)
{
    const TargetField *field = slot.field;
    const char *element = slot.element->name, *key = slot_key(target, slot);
    *attribute = (TargetAttribute){.element = element,
                                   .name = field->name,
                                   .key = key,
                                   .meaning = field->meaning,
                                   .unit = quantity_base_unit(field->quantity),
                                   .field = field};
    if (key && *key)
        snprintf(attribute->path, sizeof attribute->path, "%s[%s].%s", element, key, field->name);
    else
        snprintf(attribute->path, sizeof attribute->path, "%s.%s", element, field->name);

    const void *data = slot_const_data(target, slot);
    if (field->kind == FIELD_NUMBER) {
        attribute->is_integer = quantity_is_integer(field->quantity);
        attribute->number =
            attribute->is_integer ? (double)*(const int64_t *)data : *(const double *)data;
    } else if (field->kind == FIELD_SHAPE) {
        const int64_t *sides = data;
        snprintf(attribute->spelling, sizeof attribute->spelling,
                 "%" PRId64 "x%" PRId64 "x%" PRId64, sides[0], sides[1], sides[2]);
        attribute->word = attribute->spelling;
    } else {
        attribute->word = field_is_string(field) ? data : choice_name(field, *(const int *)data);
    }
}

bool target_attribute(const Target *target, int index, TargetAttribute *attribute)
{
    for (int i = 0; i < COUNT_OF(elements); i++) {
        const TargetElement *element = &elements[i];
        for (int j = 0; j < schema_item_count(target, element) * element->field_count; j++) {
            TargetSlot slot = {element, &element->fields[j % element->field_count],
                               j / element->field_count};
            if (field_applies(slot.field, target) && index-- == 0) {
                slot_describe(target, slot, attribute);
                return true;
            }
        }
    }
    return false;
}
