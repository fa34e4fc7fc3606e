/* Lists the model's nodes and bound dimensions in the graph's provenance. A failure is left in the
 * builder. */
#ifndef KILN_COMPILER_ONNX_ROLL_H
#define KILN_COMPILER_ONNX_ROLL_H

#include "compiler/onnx/main_graph.h"

/* As unused, with the nodes of its subgraphs, unless they are listed already. `path` goes in front
 * of its name. */
void onnx_enrol(OnnxImporter *importer, const char *path, const Onnx__Node *node, int index);
/* Says what became of an imported node, in case no value of the graph comes from it. */
void onnx_note_fate(const OnnxNode *node);
/* Once the main graph is imported. */
bool onnx_close_roll(OnnxMainGraph *top);

#endif
