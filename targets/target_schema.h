/* The elements and attributes of a description, and where each lies in a Target.
 *
 * XML, settings, printing, validation and the binary form are all loops over these tables. To add
 * an attribute, give it a member of Target and a row in target_schema.c. A row may belong to some
 * families; where the families differ in its default or range, it has a row for each. */
#ifndef KILN_TARGETS_TARGET_SCHEMA_H
#define KILN_TARGETS_TARGET_SCHEMA_H

#include "targets/quantity.h"
#include "targets/target.h"

enum { TARGET_XML_VERSION = 1 };

typedef enum {
    FIELD_NUMBER, /* an int64_t or a double, as its quantity says */
    FIELD_CHOICE, /* an enumeration: 1 + the index of one of `choices` */
    FIELD_WORD,   /* a string: one of `choices`, if it has any */
    FIELD_SHAPE,  /* three int64_t, written as a word: 16x8x16 */
    FIELD_CORES,  /* a string: a list of cores in its shortest spelling */
} FieldKind;

typedef struct TargetField {
    int number; /* in program files, for ever */
    const char *name;
    const char *fallback; /* the default as XML would give it; NULL if it must be given */
    const char *meaning;
    size_t offset, size; /* within an item of its element */
    FieldKind kind;
    Quantity quantity;
    double low, high;
    const char *const *choices; /* up to a NULL */
    /* For a word that its item's key decides: the default, and the only value allowed. */
    const char *(*implied)(const char *key);
    unsigned families; /* bit (1 << family) for each that has it; 0 if all do */
} TargetField;

static inline bool field_applies(const TargetField *field, const Target *target)
{
    return !field->families || field->families >> target->family & 1;
}

static inline bool field_is_string(const TargetField *field)
{
    return field->kind == FIELD_WORD || field->kind == FIELD_CORES;
}

/* Appends the families that have a field, as "systolic and simt". */
void field_print_families(Text *text, const TargetField *field);
/* Appends its range or its choices, in Markdown. */
void field_print_allowed(Text *text, const TargetField *field);

typedef struct {
    const char *name; /* with its parents below the root: "matrix.format" */
    const TargetField *fields;
    int field_count;
    /* An element with a capacity repeats, and its first field is the key that tells its items
     * apart. The one item of any other element is the Target itself. */
    int capacity;
    size_t items_offset, item_size, count_offset;
} TargetElement;

/* The root first, and every parent before its children. NULL past the last. */
const TargetElement *schema_element(int index);
/* These two fail with the nearest valid name, or with the family that has the name. */
const TargetElement *schema_find_element(const Target *target, const char *name, Error *error);
const TargetField *schema_find_field(const Target *target, const TargetElement *element,
                                     const char *name, Error *error);

/* The tag of `element` if it is a child of `parent`, otherwise NULL. */
const char *schema_tag_within(const TargetElement *parent, const TargetElement *element);
/* Appends text with what XML would read as markup escaped. */
void schema_print_xml_word(Text *text, const char *word);

/* Zero for an element that the target's family lacks. */
int schema_item_count(const Target *target, const TargetElement *element);

/* One field of one item. */
typedef struct {
    const TargetElement *element;
    const TargetField *field;
    int item;
} TargetSlot;

/* The bytes of a field, and the key of its item or NULL. */
void *slot_data(Target *target, TargetSlot slot);
const void *slot_const_data(const Target *target, TargetSlot slot);
const char *slot_key(const Target *target, TargetSlot slot);
/* Describes a slot. Its word is "?" for a choice that is out of range. */
void slot_describe(const Target *target, TargetSlot slot, TargetAttribute *attribute);
/* The same without its path, which takes the most time. */
void slot_describe_value(const Target *target, TargetSlot slot, TargetAttribute *attribute);

/* Reads and checks a value; a failure names the attribute. */
bool slot_parse(Target *target, TargetSlot slot, const char *value, Error *error);
/* Finds the item with that key, or adds it with its defaults. Returns its index, or -1. */
int slot_open_item(Target *target, const TargetElement *element, const char *key, Error *error);

/* Fails with `problem "WORD"; did you mean "BEST"?`. */
bool schema_fail_nearest(const Nearest *nearest, const char *problem, Error *error);

#endif
