/* A described machine, with every quantity resolved to base units. */
#ifndef KILN_TARGETS_TARGET_H
#define KILN_TARGETS_TARGET_H

#include "support/error.h"
#include "support/scalar.h"

/* Program files store the numbers of these enumerations. */
typedef enum { FAMILY_SYSTOLIC = 1, FAMILY_SIMT = 2, FAMILY_WAFER = 3 } Family;
typedef enum { DATAFLOW_WS = 1, DATAFLOW_OS = 2, DATAFLOW_IS = 3, DATAFLOW_RS = 4 } Dataflow;
typedef enum { PRELOAD_OVERLAPPED = 1, PRELOAD_SERIAL = 2 } Preload;
typedef enum { SYNC_DATAFLOW = 1, SYNC_BSP = 2 } MeshSync;
typedef enum { TOPOLOGY_GRID = 1, TOPOLOGY_ALL_TO_ALL = 2 } MeshTopology;
typedef enum { FLOATS_YES = 1, FLOATS_NO = 2 } Floats;
typedef enum { OVERFLOW_WRAP = 1, OVERFLOW_SATURATE = 2 } Overflow;
typedef enum {
    LINKS_SWITCH = 1,
    LINKS_RING = 2,
    LINKS_TORUS_2D = 3,
    LINKS_TORUS_3D = 4,
    LINKS_FULL = 5
} LinkTopology;

enum { TARGET_NAME_BYTES = 64, TARGET_FORMAT_NAME_BYTES = 16, TARGET_MAX_FORMATS = 16 };
enum { TARGET_MAX_MESH_SIDE = 2048, TARGET_CORE_LIST_BYTES = 32768, TARGET_MAX_TIERS = 4 };
enum { TARGET_MAX_FULLY_LINKED = 64 };

/* The smallest memories for which every kernel compiles. */
enum { TARGET_MIN_SCRATCHPAD_BYTES = 1024, TARGET_MIN_ACCUMULATOR_BYTES = 64 };
enum { TARGET_MIN_LANE_REGISTERS = 64 }; /* for each lane of one warp */

typedef struct {
    char input[TARGET_FORMAT_NAME_BYTES]; /* a format, such as f8, need not be an element type */
    char accumulate[TARGET_FORMAT_NAME_BYTES];
    double rate;
} TargetFormat;

/* A memory beside a mesh, from which constants are streamed. */
typedef struct {
    char name[TARGET_FORMAT_NAME_BYTES];
    int64_t size_bytes;
    double bytes_per_second, latency_seconds, joules_per_byte;
} TargetTier;

/* What joins the chips of a node, or the nodes. */
typedef struct {
    LinkTopology topology;
    int64_t wrap;
    double bytes_per_second, sustained, pair, eager;
    double latency_seconds, gap_seconds, handshake_seconds;
    double joules_per_byte;
} TargetLinks;

/* The types by which arithmetic is priced. Lanes have only the first ones. */
typedef enum {
    PRICED_I8,
    PRICED_I16,
    PRICED_I32,
    PRICED_I64,
    PRICED_BF16,
    PRICED_F16,
    PRICED_F32,
    PRICED_F64,
    PRICED_LANE_COUNT,
    PRICED_F4 = PRICED_LANE_COUNT,
    PRICED_F8,
    PRICED_TF32,
    PRICED_COUNT
} PricedType;

/* Plain data: it may be copied. What a family does not have is zero. */
typedef struct {
    char name[TARGET_NAME_BYTES];
    Family family;
    struct {
        double frequency_hz;
    } clock;
    struct {
        int64_t count;
        int64_t queue; /* the instructions that each unit's queue holds */
        int64_t barrier_cycles;
        /* SIMT: the lanes of a warp, and the most threads in a block. */
        int64_t warp, threads;
        int64_t warps, blocks, register_bytes; /* what a core holds at once */
        int64_t issue;                         /* instructions a cycle, each for another warp */
        int64_t port_bytes;                    /* a cycle, to and from global memory */
        double launch_seconds, warmup_seconds;
        double overlap; /* SIMT: of DRAM and the matrix units */
    } cores;
    struct {
        int64_t count, rows, cols;
        Dataflow dataflow;
        Preload preload;
        double feed;             /* systolic: the rows of a held tile that move in a cycle */
        double sustained;        /* the share of every rate that products reach */
        double sparse;           /* multiplies a format's rate where an operand is 2:4 sparse */
        int64_t macs;            /* SIMT and wafer: a unit's multiply-adds a cycle */
        int64_t shape[3];        /* SIMT and wafer: the M, N and K of one step */
        int64_t latency_cycles;  /* SIMT: from a step to the next on the same sums */
        int64_t group;           /* SIMT: the warps that share one read of an operand */
        int64_t alignment_bytes; /* SIMT: of the places at which tiles cut rows of operands */
        int format_count;
        TargetFormat formats[TARGET_MAX_FORMATS];
    } matrix;
    struct {
        int64_t lanes, slow_cycles, latency_cycles;
    } vector;
    struct {
        Floats floats;
        /* The sums of products of integers narrower than 32 bits. */
        int64_t sum_bits;
        Overflow overflow;
        Rounding rounding; /* for the compiler to put into `rescale`; no engine reads it */
    } arithmetic;
    struct {
        int64_t size_bytes;
    } accumulator;
    struct {
        int64_t size_bytes, banks, latency_cycles;
    } scratchpad;
    struct {
        int64_t size_bytes, latency_cycles;
        double bytes_per_second;
    } cache;
    struct {
        int64_t size_bytes, latency_cycles;
        double bytes_per_second;
    } sram;
    struct {
        int64_t size_bytes, burst_bytes;
        double bytes_per_second, sustained, latency_seconds, ramp_seconds;
    } dram;
    struct {
        int64_t rows, cols, link_bits, hop_cycles;
        MeshSync sync;
        MeshTopology topology;
    } mesh;
    struct {
        double rate;
        int64_t seed;
        char dead[TARGET_CORE_LIST_BYTES]; /* as core_list.h reads it */
    } defects;
    struct {
        double bytes_per_second;
        int tier_count;
        TargetTier tiers[TARGET_MAX_TIERS];
    } io;
    int64_t node_chips;
    TargetLinks links, network;
    struct {
        double scale; /* of all that is spent on the chip */
        double instruction, macs[PRICED_COUNT], operations[PRICED_LANE_COUNT];  /* joules each */
        double registers, accumulator, scratchpad, sram, cache, dram, mesh, io; /* joules a byte */
    } energy;
    struct {
        double static_watts, cap_watts;
    } power;
    struct {
        double node_metres;
    } process;
    struct {
        int64_t points; /* measurements that the fit did not see; 0 if there are none */
        double error;   /* the mean of the relative errors on those */
    } validation;
} Target;

/* Loads a shipped description by name, or an XML file, then applies the settings, each
 * "ELEMENT.ATTRIBUTE=VALUE", and checks that the machine is possible. */
bool target_load(Target *target, const char *name_or_path, const char *const *settings,
                 int setting_count, Error *error);

/* The names of the shipped descriptions; NULL past the last. */
const char *target_shipped_name(int index);

const char *target_family_name(Family family);
/* The formats that a matrix unit may have, up to a NULL. */
const char *const *target_format_names(void);

/* Measurements speak only for the machine that was measured. */
static inline void target_forget_validation(Target *target)
{
    memset(&target->validation, 0, sizeof target->validation);
}

/* All the cores that are described, dead ones included. */
static inline int64_t target_core_count(const Target *target)
{
    return target->family == FAMILY_WAFER ? target->mesh.rows * target->mesh.cols
                                          : target->cores.count;
}

/* Every memory of every core, registers included, and those that the cores share. */
static inline double target_on_chip_bytes(const Target *target)
{
    int64_t own = target->scratchpad.size_bytes + target->accumulator.size_bytes +
                  target->cores.register_bytes;
    return (double)target_core_count(target) * (double)own +
           (double)(target->cache.size_bytes + target->sram.size_bytes);
}

/* The room for a program's inputs, outputs and constants. A wafer's lie in the host. */
static inline int64_t target_off_chip_bytes(const Target *target)
{
    return target->family == FAMILY_WAFER ? (int64_t)1 << 46 : target->dram.size_bytes;
}

static inline bool target_has_floats(const Target *target)
{
    return target->arithmetic.floats != FLOATS_NO;
}

/* Whether one of `matrix.formats` counts. None does without a unit, nor a float without floats. */
bool target_has_format(const Target *target, const TargetFormat *format);
/* Whether any does. */
bool target_has_matrix_unit(const Target *target);

/* The format in which the matrix unit multiplies `input` (i8 serves for u8 too, and f8 for
 * f8e4m3fn and f8e5m2), or NULL. */
const TargetFormat *target_matrix_format(const Target *target, DType input);
/* The dense peak of the whole chip in a format: every matrix unit of every core, every cycle. */
double target_peak_macs_per_cycle(const Target *target, const TargetFormat *format);

/* The steps of target_load. A description may be incomplete until it is validated. Its family
 * comes before any attribute that depends on the family, and never changes. target_read
 * takes a relative path from the directory of the file `beside`, unless that is NULL. */
void target_start(Target *target);
bool target_read(Target *target, const char *name_or_path, const char *beside, Error *error);
bool target_set(Target *target, const char *setting, Error *error);
bool target_validate(const Target *target, Error *error);

/* One value of a description. */
typedef struct {
    char path[64];              /* as a setting names it: "matrix.format[i8].rate" */
    const char *element, *name; /* "matrix.format" and "rate" */
    const char *key;            /* "i8"; NULL in an element that does not repeat */
    const char *meaning;
    const char *word; /* a name or a choice; NULL for a number */
    double number;    /* in `unit`, and exact */
    bool is_integer;
    const char *unit; /* "B", "bit", "Hz", "s", "B/s", "cycles" or "" */
    const struct TargetField *field;
    char spelling[64]; /* what `word` points to for a shape */
} TargetAttribute;

/* Gives the attributes of a valid target in the order of its XML; false past the last. Strings
 * are borrowed from `target` and `attribute`. */
bool target_attribute(const Target *target, int index, TargetAttribute *attribute);
/* Appends a value with its unit, such as "16 MiB". A setting reads it back exactly. */
void target_print_value(Text *text, const TargetAttribute *attribute);
/* Appends a description that needs no other and loads as the same target. */
void target_print_xml(Text *text, const Target *target);
/* Appends a Markdown table of every attribute. */
void target_print_reference(Text *text);
/* Appends an XML Schema of descriptions, for editors. */
void target_print_schema(Text *text);

#endif
