/* Describes an OpenCL device as a target. */
#ifndef KILN_RUNTIME_OPENCL_DETECT_H
#define KILN_RUNTIME_OPENCL_DETECT_H

#include "targets/target.h"

/* Every program for `target` fits the device's blocks. `notes` gets lines that say which values the
 * device gave. `number` is as opencl_find takes it. */
bool opencl_detect(Target *target, int number, Text *notes, Error *error);

#endif
