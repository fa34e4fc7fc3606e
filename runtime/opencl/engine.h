/* Runs a SIMT program on an OpenCL device, from its printed kernels. The stream of launches is
 * walked as for the host's own engine, and the host's memories have the inputs, the outputs and the
 * state. */
#ifndef KILN_RUNTIME_OPENCL_ENGINE_H
#define KILN_RUNTIME_OPENCL_ENGINE_H

#include "runtime/family.h"

typedef struct OpenClEngine OpenClEngine;

/* Reads `host`, `opencl` or `opencl:N`. `*number` is as opencl_find takes it. */
bool opencl_parse_device(const char *word, bool *is_opencl, int *number, Error *error);

/* Borrows a validated program whose constants are held. */
OpenClEngine *opencl_engine_create(const Program *program, int number, Error *error);
void opencl_engine_destroy(OpenClEngine *engine);
const char *opencl_engine_device_name(const OpenClEngine *engine);

/* The two steps of a run: the first sends the inputs and the state to the device. */
bool opencl_engine_load(OpenClEngine *engine, const Launch *launch, const Memories *memories,
                        Error *error);
bool opencl_engine_run(OpenClEngine *engine, const Launch *launch, const Memories *memories,
                       Error *error);

#endif
