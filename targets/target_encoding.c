/* A target in binary is a run of records, each a field's number, a size and a value. The record of
 * a key opens an item of a repeated element, and the element's later records belong to that item.
 */
#include <inttypes.h>

#include "targets/encoding.h"
#include "targets/target_schema.h"

static bool is_string(const TargetField *field)
{
    return field_is_string(field) || field->kind == FIELD_SHAPE;
}

static void encode_slot(Text *out, const Target *target, TargetSlot slot)
{
    const void *data = slot_const_data(target, slot);
    record_put_u32(out, (uint32_t)slot.field->number);
    if (is_string(slot.field)) {
        TargetAttribute attribute;
        slot_describe(target, slot, &attribute);
        record_put_string(out, attribute.word);
        return;
    }
    uint64_t bits;
    if (slot.field->kind == FIELD_CHOICE)
        bits = (uint64_t) * (const int *)data;
    else
        memcpy(&bits, data, sizeof bits);
    record_put_u32(out, sizeof bits);
    record_put_u64(out, bits);
}

void target_encode(Text *out, const Target *target)
{
    for (int i = 0; schema_element(i); i++) {
        const TargetElement *element = schema_element(i);
        for (int item = 0; item < schema_item_count(target, element); item++)
            for (int j = 0; j < element->field_count; j++)
                if (field_applies(&element->fields[j], target))
                    encode_slot(out, target, (TargetSlot){element, &element->fields[j], item});
    }
}

/* The field with that number, in the latest item of its element. */
static bool find_slot(const Target *target, uint32_t number, TargetSlot *slot, Error *error)
{
    for (int i = 0; schema_element(i); i++) {
        const TargetElement *element = schema_element(i);
        for (int j = 0; j < element->field_count; j++) {
            *slot =
                (TargetSlot){element, &element->fields[j], schema_item_count(target, element) - 1};
            if ((uint32_t)slot->field->number == number) {
                slot->field = schema_find_field(target, element, slot->field->name, error);
                return slot->field;
            }
        }
    }
    return error_set(error, ERROR_UNSUPPORTED, "field %" PRIu32 " needs a newer Kiln", number);
}

static void decode_choice(RecordReader *in, Target *target, TargetSlot slot, uint64_t number)
{
    for (uint64_t i = 0; slot.field->choices[i]; i++) {
        if (number == i + 1) {
            slot_parse(target, slot, slot.field->choices[i], in->error);
            return;
        }
    }
    error_set(in->error, ERROR_UNSUPPORTED,
              "%s.%s is number %" PRIu64 ", which may need a newer Kiln", slot.element->name,
              slot.field->name, number);
}

static void decode_number(RecordReader *in, Target *target, TargetSlot slot)
{
    const TargetField *field = slot.field;
    if (record_u32(in) != sizeof(uint64_t))
        error_set(in->error, ERROR_INPUT, "field %d has the wrong size", field->number);
    uint64_t bits = record_u64(in);
    if (error_failed(in->error))
        return;
    if (field->kind == FIELD_CHOICE)
        decode_choice(in, target, slot, bits);
    else
        memcpy(slot_data(target, slot), &bits, sizeof bits);
}

static void decode_record(RecordReader *in, Target *target, Arena *arena)
{
    TargetSlot slot;
    if (!find_slot(target, record_u32(in), &slot, in->error))
        return;
    if (slot.element->capacity && slot.field == slot.element->fields) {
        const char *key = record_string(in, arena);
        if (!error_failed(in->error) &&
            slot_open_item(target, slot.element, key, in->error) != slot.item + 1)
            error_set(in->error, ERROR_INPUT, "%s[%s] appears twice", slot.element->name, key);
    } else if (slot.item < 0) {
        error_set(in->error, ERROR_INPUT, "field %d comes before its key", slot.field->number);
    } else if (is_string(slot.field)) {
        const char *word = record_string(in, arena);
        if (!error_failed(in->error))
            slot_parse(target, slot, word, in->error);
    } else {
        decode_number(in, target, slot);
    }
}

bool target_decode(RecordReader *in, Target *target)
{
    Arena arena = {0};
    target_start(target);
    while (record_more(in))
        decode_record(in, target, &arena);
    arena_free(&arena);
    return !error_failed(in->error);
}
