/* What stands between an imported main graph and a program, and how to get round it. */
#ifndef KILN_COMPILER_ONNX_OBSTACLES_H
#define KILN_COMPILER_ONNX_OBSTACLES_H

#include "compiler/onnx/main_graph.h"

/* Starts zeroed, and lives in the model's arena. */
typedef struct {
    const OnnxObstacle *invalid;             /* the first that is a fault of the model, or NULL */
    ARRAY(const OnnxObstacle *) unsupported; /* each node once, in the order of the import */
    const char *unchecked_after; /* where open sizes first stopped the import, or NULL */
    OnnxNameList cut; /* the values that those read, and the outputs that they do not block */
} OnnxObstacles;

/* Those behind the outputs, and behind the nodes that were left out. */
bool onnx_find_obstacles(OnnxMainGraph *top, OnnxObstacles *found);

/* Fails with a message that lists them and the sizes that are open, if there are any of either. */
bool onnx_check_obstacles(OnnxMainGraph *top, const OnnxObstacles *found);

#endif
