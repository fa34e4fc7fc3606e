/* The main graph of a model between its cuts: which values come in, and which go out. */
#ifndef KILN_COMPILER_ONNX_MAIN_GRAPH_H
#define KILN_COMPILER_ONNX_MAIN_GRAPH_H

#include "compiler/onnx/scope.h"

/* Starts zeroed, and must not move. */
typedef struct {
    OnnxImporter importer;
    OnnxBindings bindings;
    OnnxNames outputs;
    ARRAY(OnnxInput *) signature; /* with those that are bound to constants */
    OnnxScope scope;              /* of the latest import */
    /* Sizes are open, and that import took them for 1. It still tells what is unsupported. */
    bool is_guess;
} OnnxMainGraph;

/* Loads the model and binds its inputs. Call onnx_close either way. An error names the file. */
bool onnx_open(OnnxMainGraph *top, const char *path, const OnnxBindings *bindings, Error *error);
/* Also destroys the IR graph, unless the caller has taken it out of the builder. If a name was lost
 * for want of memory it fails, in place of whatever that led to. */
bool onnx_close(OnnxMainGraph *top, Error *error);

/* Imports what the outputs need, in place of any earlier import. Their values may be blocked. */
bool onnx_import_main_graph(OnnxMainGraph *top, bool leaves_out);
/* Gives the IR graph the outputs that are not blocked, and what the nodes left out would read. */
bool onnx_import_outputs(OnnxMainGraph *top);

#endif
