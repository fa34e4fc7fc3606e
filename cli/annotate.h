/* Comments on a program's assembly, which say where its simulated cycles go. */
#ifndef KILN_CLI_ANNOTATE_H
#define KILN_CLI_ANNOTATE_H

#include "cli/profile.h"
#include "targets/assembly.h"

typedef struct {
    const Profiled *profiled; /* with a detailed recording */
    size_t *kernel_offsets;   /* is given where each kernel starts in the text, unless it is NULL */
} Annotator;

/* They borrow the annotator. */
AssemblyComments annotate_comments(Annotator *annotator);

#endif
