/* The files of runtime/kit, which the build puts into the library. */
#ifndef KILN_RUNTIME_PRINTER_KIT_H
#define KILN_RUNTIME_PRINTER_KIT_H

/* The contents of the file of that name, which must exist. */
const char *kit_text(const char *name);

#endif
