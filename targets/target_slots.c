/* Finding elements and attributes by name, and their values in a Target. */
#include <inttypes.h>
#include <stdio.h>

#include "targets/target_schema.h"

bool schema_fail_nearest(const Nearest *nearest, const char *problem, Error *error)
{
    Text word = {0};
    text_quote(&word, nearest->word);
    error_set(error, ERROR_INPUT, "%s %s; did you mean \"%s\"?", problem, text_string(&word),
              nearest->best);
    text_free(&word);
    return false;
}

static bool element_applies(const TargetElement *element, const Target *target)
{
    for (int i = 0; i < element->field_count; i++)
        if (field_applies(&element->fields[i], target))
            return true;
    return false;
}

/* `attribute` is empty if the machine lacks the whole element. */
static void fail_foreign(const Target *target, const TargetElement *element, const char *attribute,
                         Error *error)
{
    const char *dot = *attribute ? "." : "";
    TargetField owners = {0};
    for (int i = 0; i < element->field_count; i++)
        if (!*attribute || strcmp(element->fields[i].name, attribute) == 0)
            owners.families |= element->fields[i].families;
    Text names = {0};
    field_print_families(&names, &owners);
    if (target->family)
        error_set(error, ERROR_INPUT, "%s%s%s belongs to the %s %s, and this machine is %s",
                  element->name, dot, attribute, text_string(&names),
                  __builtin_popcount(owners.families) > 1 ? "families" : "family",
                  target_family_name(target->family));
    else
        error_set(error, ERROR_INPUT, "target.family is missing, and must come before %s%s%s",
                  element->name, dot, attribute);
    text_free(&names);
}

const TargetElement *schema_find_element(const Target *target, const char *name, Error *error)
{
    Nearest nearest = {.word = name};
    for (int i = 0; schema_element(i); i++) {
        const TargetElement *element = schema_element(i);
        bool is_named = strcmp(element->name, name) == 0;
        if (element_applies(element, target)) {
            if (is_named)
                return element;
            nearest_offer(&nearest, element->name);
        } else if (is_named) {
            fail_foreign(target, element, "", error);
            return NULL;
        }
    }
    schema_fail_nearest(&nearest, "unknown element", error);
    return NULL;
}

const TargetField *schema_find_field(const Target *target, const TargetElement *element,
                                     const char *name, Error *error)
{
    Nearest nearest = {.word = name};
    bool is_foreign = false;
    for (int i = 0; i < element->field_count; i++) {
        const TargetField *field = &element->fields[i];
        if (strcmp(field->name, name) == 0) {
            if (field_applies(field, target))
                return field;
            is_foreign = true;
        }
        if (field_applies(field, target) || !target->family)
            nearest_offer(&nearest, field->name);
    }
    if (is_foreign) {
        fail_foreign(target, element, name, error);
    } else {
        schema_fail_nearest(&nearest, "unknown attribute", error);
        error_prefix(error, "%s", element->name);
    }
    return NULL;
}

int schema_item_count(const Target *target, const TargetElement *element)
{
    if (element->capacity)
        return *(const int *)((const char *)target + element->count_offset);
    return element_applies(element, target);
}

static size_t slot_offset(TargetSlot slot)
{
    return slot.element->items_offset + (size_t)slot.item * slot.element->item_size +
           slot.field->offset;
}

void *slot_data(Target *target, TargetSlot slot)
{
    return (char *)target + slot_offset(slot);
}

const void *slot_const_data(const Target *target, TargetSlot slot)
{
    return (const char *)target + slot_offset(slot);
}

const char *slot_key(const Target *target, TargetSlot slot)
{
    slot.field = &slot.element->fields[0];
    return slot.element->capacity ? slot_const_data(target, slot) : NULL;
}

static const char *choice_name(const TargetField *field, int value)
{
    for (int i = 0; field->choices[i]; i++)
        if (value == i + 1)
            return field->choices[i];
    return "?";
}

void slot_describe_value(const Target *target, TargetSlot slot, TargetAttribute *attribute)
{
    const TargetField *field = slot.field;
    const char *element = slot.element->name, *key = slot_key(target, slot);
    *attribute = (TargetAttribute){.element = element,
                                   .name = field->name,
                                   .key = key,
                                   .meaning = field->meaning,
                                   .unit = quantity_base_unit(field->quantity),
                                   .field = field};

    const void *data = slot_const_data(target, slot);
    if (field->kind == FIELD_NUMBER) {
        attribute->is_integer = quantity_is_integer(field->quantity);
        attribute->number =
            attribute->is_integer ? (double)*(const int64_t *)data : *(const double *)data;
    } else if (field->kind == FIELD_SHAPE) {
        const int64_t *sides = data;
        snprintf(attribute->spelling, sizeof attribute->spelling,
                 "%" PRId64 "x%" PRId64 "x%" PRId64, sides[0], sides[1], sides[2]);
        attribute->word = attribute->spelling;
    } else {
        attribute->word = field_is_string(field) ? data : choice_name(field, *(const int *)data);
    }
}

void slot_describe(const Target *target, TargetSlot slot, TargetAttribute *attribute)
{
    slot_describe_value(target, slot, attribute);
    const char *element = attribute->element, *key = attribute->key;
    if (key && *key)
        snprintf(attribute->path, sizeof attribute->path, "%s[%s].%s", element, key,
                 attribute->name);
    else
        snprintf(attribute->path, sizeof attribute->path, "%s.%s", element, attribute->name);
}

bool target_attribute(const Target *target, int index, TargetAttribute *attribute)
{
    for (int i = 0; schema_element(i); i++) {
        const TargetElement *element = schema_element(i);
        for (int j = 0; j < schema_item_count(target, element) * element->field_count; j++) {
            TargetSlot slot = {element, &element->fields[j % element->field_count],
                               j / element->field_count};
            if (field_applies(slot.field, target) && index-- == 0) {
                slot_describe(target, slot, attribute);
                return true;
            }
        }
    }
    return false;
}
