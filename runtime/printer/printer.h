/* What the printer's parts share. They print the C that CUDA and OpenCL have in common, over the
 * macros and functions of kit/lanes.h; few paths are for one dialect. */
#ifndef KILN_RUNTIME_PRINTER_PRINTER_H
#define KILN_RUNTIME_PRINTER_PRINTER_H

#include "runtime/printer/listing.h"
#include "runtime/printer/terms.h"
#include "runtime/simt/block.h"

/* The sizes that CUDA's warps and tensor cores have. */
enum { CUDA_WARP = 32, TILE_ROWS = 16, TILE_COLUMNS = 8 };

/* What is known of the registers at the instruction that is being printed, and how they are used.
 */
typedef struct {
    struct UniformFact {
        Bounds bounds;
        bool is_used;
        bool is_wide;       /* some value of it needs 64 bits */
        bool needs_initial; /* it may be read before it is written */
    } uniforms[ISA_REGISTER_COUNT];
    struct WrittenSet {
        bool has[ISA_REGISTER_COUNT];
    } surely_written;
    struct LaneFact {
        Bounds bounds; /* as an i32 */
        bool is_same_in_warp;
    } lanes[ISA_LANE_REGISTER_COUNT];
} Facts;

typedef struct {
    Writer w;
    Listing *listing;
    const SimtCode *code;
    int entry;
    Facts facts;

    /* The rest is only for a kernel. */
    bool is_kernel;
    BlockNeeds needs;
    Term thread, lane, block[SIMT_GRID_RANK];
    bool is_tiled;      /* its fragments have the layout of the tensor cores */
    bool has_checks;    /* so a thread has the variable `failed` */
    bool has_exchanges; /* between lanes */
    /* In a divergent region that every thread goes through: the condition for taking part, and the
     * variable that a `break` clears. */
    const char *active, *in_loop;
} Printer;

#define SAY(p, ...) writer_say(&(p)->w, __VA_ARGS__)
#define LINE(p, ...) writer_line(&(p)->w, __VA_ARGS__)

static inline const IsaInstruction *printer_instruction(const Printer *p, int index)
{
    return p->code->ops[index].instruction;
}

/* The `end` of the region that an instruction opens. */
static inline int printer_region_end(const Printer *p, int opener)
{
    int partner = p->code->ops[opener].partner;
    return p->code->ops[partner].opcode == SIMT_ELSE ? p->code->ops[partner].partner : partner;
}

static inline bool printer_region_holds(const Printer *p, int opener, SimtOpcode opcode)
{
    for (int i = opener, end = printer_region_end(p, opener); i < end; i++) {
        if (p->code->ops[i].opcode == opcode)
            return true;
    }
    return false;
}

/* facts.c */

void facts_forget_lanes(Printer *p, IsaLanes lanes);
Term facts_read(Printer *p, IsaValue value);
/* A lane register as an i32. */
Term facts_read_lane(Printer *p, int number);
/* Prints the assignment. */
void facts_assign(Printer *p, int64_t number, Term value);
/* The result of a `u.` instruction or of `block.id`. */
Term facts_evaluate(Printer *p, const SimtOp *op);
/* Notes what an instruction leaves in its lane registers. */
void facts_follow_lanes(Printer *p, const SimtOp *op);
/* Keeps only what holds however often, and in whatever order, a region's instructions run. */
void facts_blur(Printer *p, int opener);
/* What holds before code that may not run. After that code, facts_leave goes back to it. */
typedef struct {
    Bounds bounds[ISA_REGISTER_COUNT];
    struct WrittenSet surely_written;
} FactsMark;
void facts_mark(const Printer *p, FactsMark *mark);
void facts_leave(Printer *p, const FactsMark *mark, int opener);
/* Declares the uniform registers that a body has used. `initial` has each one's first value. */
void facts_declare(const Facts *facts, Writer *w, const char *const *initial);

/* control.c: prints from `start` up to an `else`, an `end` or a `halt`. */
void control_print(Printer *p, int start);

/* kernel.c: prints a kernel into the listing, and its launch into the stream. */
void kernel_print(Printer *stream, int launch);

/* layouts.c: whether a launch would compute the same under any layout of its fragments, and all of
 * those are made of whole tiles. */
bool layouts_may_tile(Printer *p, int launch);

/* One function for each unit's instructions, in the file of its name. */
void lanes_print(Printer *p, const SimtOp *op);
void access_print(Printer *p, const SimtOp *op);
void copies_print(Printer *p, const SimtOp *op);
void transfers_print(Printer *p, const SimtOp *op);
void products_print(Printer *p, const SimtOp *op);

/* The condition for a lane to take part in an instruction. */
const char *lanes_guard(Printer *p, const IsaInstruction *instruction);
const char *lanes_predicate(Printer *p, IsaLanes predicate);
/* The 32 bits that another lane has. */
const char *lanes_shuffle(Printer *p, const char *bits, const char *lane);

/* Prints an instruction as a comment, and opens a scope for its code. */
int control_open_instruction(Printer *p, const IsaInstruction *instruction);

#endif
