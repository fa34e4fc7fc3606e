/* Prints a SIMT program as source: each launch as a kernel of CUDA C or OpenCL C, and each entry's
 * stream as a function of C. The text goes with the files of runtime/kit. */
#ifndef KILN_RUNTIME_PRINTER_LISTING_H
#define KILN_RUNTIME_PRINTER_LISTING_H

#include "runtime/kit/device.h"
#include "targets/program.h"

typedef enum { DIALECT_CUDA, DIALECT_OPENCL } Dialect;

typedef struct {
    DeviceKernel device;
    int entry;
    const char *code;
    const IsaValue *arguments; /* registers of the stream */
} ListedKernel;

typedef struct {
    Arena arena;
    Dialect dialect;
    ARRAY(ListedKernel) kernels; /* by entry, and then by instruction */
    ARRAY(const char *) streams; /* the body of each entry's function */
    unsigned features;           /* those of device.h that the kernels need */
    bool uses[DTYPE_LIMIT];
    int warp;
} Listing;

/* Refuses a program that the dialect cannot express. `listing` is freed even after a failure. */
bool listing_print(Listing *listing, const Program *program, Dialect dialect, Error *error);
void listing_free(Listing *listing);

/* Appends a whole file with the kernels from `first` to below `end`. One of OpenCL C needs no
 * other. */
void listing_print_kernels(Text *text, const Listing *listing, int first, int end);
/* Appends the C file that has the signatures, the table of kernels, the streams, and the stamp that
 * ends the weights. */
void listing_print_program(Text *text, const Listing *listing, const Program *program,
                           uint64_t stamp);

#endif
