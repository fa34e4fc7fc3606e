/* The descriptions in chips/, which the build turns into C. */
#ifndef KILN_TARGETS_SHIPPED_H
#define KILN_TARGETS_SHIPPED_H

typedef struct {
    const char *name; /* of the file, without .xml */
    const char *xml;
} ShippedTarget;

/* In order of name, up to one without a name. */
extern const ShippedTarget shipped_targets[];

#endif
