/* Draws a module for Graphviz. */
#ifndef KILN_IR_DOT_H
#define KILN_IR_DOT_H

#include "ir/tile.h"

/* The kernel that a value is drawn in. Values with the same number share a cluster; 0 is none. */
typedef struct {
    int number;
    const char *name;
} DotGroup;

/* `groups` has one for each value. */
bool dot_print_graph(Text *text, const IrGraph *graph, const DotGroup *groups, Error *error);
bool dot_print_tiles(Text *text, const IrModule *module, Error *error);

/* What those two share. */
#define DOT_BREAK "\\n" /* between the lines of a label */

typedef enum {
    DOT_PORT,
    DOT_HEAVY,
    DOT_LIGHT,
    DOT_VIEW,
    DOT_CONTROL,
    DOT_TENSOR,
    DOT_ON_CHIP
} DotStyle;

typedef struct {
    Text *text;
    int depth; /* of the clusters that are open */
} Dot;

Dot dot_start(Text *text, const char *name);
bool dot_finish(Dot *dot, Error *error);
/* Opens a cluster, whose label follows. One of the same name in the same parent is continued. */
void dot_open_cluster(Dot *dot, bool is_region, int number, int part);
void dot_close_cluster(Dot *dot);
/* Starts a node that is known by a letter and a number. Its label follows. */
void dot_open_node(Dot *dot, char letter, int number, DotStyle style);
/* Ends the label of either. */
void dot_end_label(Dot *dot);
void dot_edge(Dot *dot, char from_letter, int from, char to_letter, int to, const char *attributes);

/* Adds a user's text to a label, where it stays text. A long one keeps only its ends. */
void dot_add_name(Dot *dot, const char *name);
/* A line each for the first few. */
void dot_add_origins(Dot *dot, IrOrigins origins);

#endif
