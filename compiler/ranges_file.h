/* Ranges as a JSON file that people can edit; docs/quantization.md has the format. */
#ifndef KILN_COMPILER_RANGES_FILE_H
#define KILN_COMPILER_RANGES_FILE_H

#include "passes/ranges.h"

/* Adds to ranges that are empty so far. */
bool ranges_file_read(Ranges *ranges, const char *path, Error *error);
bool ranges_file_write(const Ranges *ranges, const char *path, Error *error);

#endif
