/* Both IRs as text that parses back unchanged. docs/ir.md describes it. */
#ifndef KILN_IR_TEXT_H
#define KILN_IR_TEXT_H

#include "ir/tile.h"
#include "support/lexer.h"
#include "support/table.h"

/* The side file that holds large constants. Several dumps of one graph may share it, and each
 * constant is written once. */
typedef struct {
    const char *name; /* as the text refers to it: relative to the text's own directory */
    Sink sink;
    int64_t size_bytes;
    Table offsets;
    Arena arena; /* the owner frees it */
} IrSideFile;

/* Without a side file, a constant that was read from one refers to it again, and every other is
 * written out in the text. */
bool ir_print(Text *text, const IrModule *module, IrSideFile *side, Error *error);

/* `path` is for messages and for finding side files. The module is verified; the caller destroys
 * its graph. */
bool ir_parse(IrModule *module, const char *path, const char *text, size_t size, Error *error);
bool ir_parse_file(IrModule *module, const char *path, Error *error);

bool ir_verify_module(const IrModule *module, Error *error);

/* Appends one kernel as a dump has it, after the tensors that it mentions. */
void tile_print_excerpt(Text *text, const TileProgram *program, const TileKernel *kernel);

/* Appends the Markdown tables of the graph's ops and the tile statements. */
void ir_print_reference(Text *text);

/* What the two halves of the printer and of the parser share. */
uint32_t ir_hash_data(const void *data, const IrType *type);
void ir_print_origins(Text *text, IrOrigins origins, size_t column);
void ir_print_ints(Text *text, const char *name, IrInts list); /* as ` name=[1,2]` */
void tile_print(Text *text, const TileProgram *program);
bool ir_accept_variable(Lexer *lexer, char letter, int number); /* such as i0 */
bool ir_parse_is_output(Lexer *lexer);                          /* `input` or `output` */
IrOrigins ir_parse_origins(Lexer *lexer, Arena *arena);
IrInts ir_parse_ints(Lexer *lexer, Arena *arena); /* up to and with the closing bracket */
ScalarOp ir_parse_scalar_op(Lexer *lexer);
/* Reads %NAME, which `values` must hold. */
IrValue ir_parse_value(Lexer *lexer, const Table *values);
TileProgram *tile_parse(Lexer *lexer, IrGraph *graph, const Table *values);
/* A graph's lengths stand before its nodes, and its ports and splits after its outputs. */
void ir_print_lengths(Text *text, const IrGraph *graph);
void ir_parse_lengths(Lexer *lexer, IrGraph *graph);
void ir_print_ports(Text *text, const IrGraph *graph);
void ir_parse_ports(Lexer *lexer, IrGraph *graph);
void ir_print_splits(Text *text, const IrGraph *graph);
void ir_parse_splits(Lexer *lexer, IrGraph *graph);
void tile_print_link(Text *text, TileMark mark);
void tile_parse_link(Lexer *lexer, Arena *arena, TileMark *mark);

#endif
