/* Giving a description its values, and checking them. A value passes the same checks whether it
 * comes from XML, a setting or a program file. */
#include "targets/target.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "support/arena.h"
#include "targets/core_list.h"
#include "targets/format.h"
#include "targets/target_schema.h"

/* The index of `word`, or -1. */
static int find_choice(const TargetField *field, const char *word, Error *error)
{
    Nearest nearest = {.word = word};
    Text all = {0};
    for (int i = 0; field->choices[i]; i++)
        if (strcmp(field->choices[i], word) == 0)
            return i;
    for (int i = 0; field->choices[i]; i++) {
        nearest_offer(&nearest, field->choices[i]);
        text_format(&all, "%s%s", i ? ", " : "", field->choices[i]);
    }
    error_set(error, ERROR_INPUT, "not one of %s; did you mean \"%s\"?", text_string(&all),
              nearest.best);
    text_free(&all);
    return -1;
}

static bool check_name(const TargetField *field, const char *name, Error *error)
{
    Text escaped = {0};
    text_escape(&escaped, name);
    size_t length = strlen(name);
    bool is_plain = escaped.length == length, failed = escaped.failed;
    text_free(&escaped);
    if (failed)
        return error_no_memory(error);
    if (length > 0 && length < field->size && is_plain && name[0] != ' ' && name[length - 1] != ' ')
        return true;
    return error_set(error, ERROR_INPUT,
                     "expected 1 to %zu bytes of printable text without backslashes",
                     field->size - 1);
}

static bool parse_shape(const TargetField *field, const char *word, int64_t sides[3], Error *error)
{
    for (int i = 0; i < 3; i++) {
        size_t digits = strspn(word, "0123456789");
        sides[i] = digits ? strtoll(word, NULL, 10) : 0;
        if ((double)sides[i] < field->low || (double)sides[i] > field->high ||
            word[digits] != (i < 2 ? 'x' : '\0'))
            return error_set(error, ERROR_INPUT, "expected three sizes from %.0f to %.0f, as in %s",
                             field->low, field->high, field->fallback);
        word += digits + 1;
    }
    return true;
}

static bool check_word(const TargetField *field, const char *key, const char *word, Error *error)
{
    if (field->kind == FIELD_SHAPE)
        return parse_shape(field, word, (int64_t[3]){0}, error);
    if (field->kind == FIELD_CORES)
        return true; /* it is read as it is stored, and again against the mesh */
    if (field->choices)
        return find_choice(field, word, error) >= 0;
    if (!field->implied)
        return check_name(field, word, error);
    return strcmp(word, field->implied(key)) == 0 ||
           error_set(error, ERROR_UNSUPPORTED, "products of %s are summed in %s", key,
                     field->implied(key));
}

static bool check_number(const TargetField *field, double value, Error *error)
{
    if (value >= field->low && value <= field->high && !signbit(value))
        return true;
    Text range = {0};
    quantity_print(&range, field->quantity, field->low);
    text_add(&range, " to ");
    quantity_print(&range, field->quantity, field->high);
    error_set(error, ERROR_INPUT, "out of range; expected %s", text_string(&range));
    text_free(&range);
    return false;
}

/* Puts `PATH="VALUE"` before the message. */
static bool blame(const char *path, const char *value, Error *error)
{
    enum { LONGEST_SHOWN = 200 };
    Text text = {0};
    text_escape(&text, path);
    if (strlen(value) <= LONGEST_SHOWN) {
        text_add(&text, "=");
        text_quote(&text, value);
    }
    error_prefix(error, "%s", text_string(&text));
    text_free(&text);
    return false;
}

static bool store_number(const TargetField *field, const char *value, void *data, Error *error)
{
    double number;
    if (!quantity_parse(field->quantity, value, &number, error) ||
        !check_number(field, number, error))
        return false;
    if (quantity_is_integer(field->quantity))
        *(int64_t *)data = (int64_t)number;
    else
        *(double *)data = number;
    return true;
}

static void store_defaults(Target *target, const TargetElement *element, int item, Family family);

/* Stores the defaults that only this family has, or for 0 those that all have. */
static void start_family(Target *target, Family family)
{
    target->family = family;
    for (int i = 0; schema_element(i); i++)
        if (!schema_element(i)->capacity)
            store_defaults(target, schema_element(i), 0, family);
}

static bool choose_family(Target *target, Family family, Error *error)
{
    if (!target->family)
        start_family(target, family);
    return target->family == family ||
           error_set(error, ERROR_INPUT,
                     "a machine's family cannot change from %s to %s; start from a description "
                     "of the family that you want",
                     target_family_name(target->family), target_family_name(family));
}

static bool store(Target *target, TargetSlot slot, const char *value, Error *error)
{
    const TargetField *field = slot.field;
    void *data = slot_data(target, slot);
    if (field->kind == FIELD_NUMBER)
        return store_number(field, value, data, error);
    if (field->kind == FIELD_CORES)
        return core_list_tidy(value, data, field->size, error);
    if (!check_word(field, slot_key(target, slot), value, error))
        return false;
    if (data == &target->family)
        return choose_family(target, (Family)(1 + find_choice(field, value, error)), error);
    if (field->kind == FIELD_CHOICE)
        *(int *)data = 1 + find_choice(field, value, error);
    else if (field->kind == FIELD_SHAPE)
        parse_shape(field, value, data, error);
    else
        strncpy(data, value, field->size);
    return true;
}

bool slot_parse(Target *target, TargetSlot slot, const char *value, Error *error)
{
    if (store(target, slot, value, error))
        return true;
    TargetAttribute attribute;
    slot_describe(target, slot, &attribute);
    return blame(attribute.path, value, error);
}

static void store_defaults(Target *target, const TargetElement *element, int item, Family family)
{
    Error error = {0}; /* a default that could not be stored shows as a missing value */
    for (int i = 0; i < element->field_count; i++) {
        TargetSlot slot = {element, &element->fields[i], item};
        if (family ? !(slot.field->families >> family & 1) : slot.field->families)
            continue;
        if (slot.field->implied)
            store(target, slot, slot.field->implied(slot_key(target, slot)), &error);
        else if (slot.field->fallback)
            store(target, slot, slot.field->fallback, &error);
    }
    error_clear(&error);
}

void target_start(Target *target)
{
    memset(target, 0, sizeof *target);
    start_family(target, 0);
}

/* The first item with that key, or the count of items. */
static int find_item(const Target *target, const TargetElement *element, const char *key)
{
    TargetSlot slot = {element, element->fields, 0};
    while (slot.item < schema_item_count(target, element) &&
           strcmp(slot_key(target, slot), key) != 0)
        slot.item++;
    return slot.item;
}

int slot_open_item(Target *target, const TargetElement *element, const char *key, Error *error)
{
    int item = find_item(target, element, key);
    if (item < schema_item_count(target, element))
        return item;
    if (item == element->capacity) {
        error_set(error, ERROR_INPUT, "%s appears more than %d times", element->name, item);
        return -1;
    }
    if (!slot_parse(target, (TargetSlot){element, element->fields, item}, key, error))
        return -1;
    ++*(int *)((char *)target + element->count_offset);
    store_defaults(target, element, item, 0);
    store_defaults(target, element, item, target->family);
    return item;
}

static char *trim(char *string)
{
    string += strspn(string, " \t");
    for (size_t length = strlen(string); length && strchr(" \t\r\n", string[length - 1]);)
        string[--length] = '\0';
    return string;
}

/* Resolves ELEMENT or ELEMENT[KEY], which it may cut up, to a slot without a field. */
static bool open_element(Target *target, char *path, TargetSlot *slot, Error *error)
{
    char *key = strchr(path, '['), *last = path + strlen(path) - 1;
    if (key && *last == ']')
        *key++ = *last = '\0';
    const TargetElement *element = schema_find_element(target, path, error);
    if (!element)
        return false;
    if (key && !element->capacity)
        return error_set(error, ERROR_INPUT, "there is only one %s; leave out the brackets", path);
    if (!key && element->capacity)
        return error_set(error, ERROR_INPUT, "say which %s by its %s, as in %s[%s]", path,
                         element->fields->name, path,
                         element->fields->choices ? element->fields->choices[0] : "NAME");
    *slot = (TargetSlot){element, NULL, key ? slot_open_item(target, element, key, error) : 0};
    return slot->item >= 0;
}

static bool apply_setting(Target *target, char *setting, Error *error)
{
    char *equals = strchr(setting, '=');
    char *dot = equals ? memrchr(setting, '.', (size_t)(equals - setting)) : NULL;
    if (!dot || dot == setting) {
        Text text = {0};
        text_quote(&text, setting);
        error_set(error, ERROR_INPUT,
                  "the setting %s is not ELEMENT.ATTRIBUTE=VALUE, as in scratchpad.size=2MiB",
                  text_string(&text));
        text_free(&text);
        return false;
    }
    *equals = *dot = '\0';
    TargetSlot slot;
    if (!open_element(target, trim(setting), &slot, error))
        return false;
    slot.field = schema_find_field(target, slot.element, trim(dot + 1), error);
    if (slot.element->capacity && slot.field == slot.element->fields)
        return error_set(error, ERROR_INPUT, "the %s of a %s is set by the brackets",
                         slot.field->name, slot.element->name);
    return slot.field && slot_parse(target, slot, trim(equals + 1), error);
}

bool target_set(Target *target, const char *setting, Error *error)
{
    Arena arena = {0};
    char *copy = arena_string(&arena, setting);
    bool ok = copy ? apply_setting(target, trim(copy), error) : error_no_memory(error);
    arena_free(&arena);
    return ok;
}

/* No value that must be given may be zero, so zero bytes mean that it never was. */
static bool is_missing(const TargetField *field, const char *data)
{
    for (size_t i = 0; i < field->size; i++)
        if (data[i])
            return false;
    return !field->fallback;
}

static bool validate_slot(const Target *target, TargetSlot slot, Error *error)
{
    const TargetField *field = slot.field;
    const char *data = slot_const_data(target, slot);
    if (field_is_string(field) && !memchr(data, '\0', field->size))
        return error_set(error, ERROR_INPUT, "%s.%s is too long", slot.element->name, field->name);
    TargetAttribute attribute;
    slot_describe_value(target, slot, &attribute);
    if (!is_missing(field, data) &&
        (attribute.word ? check_word(field, attribute.key, attribute.word, error)
                        : check_number(field, attribute.number, error)))
        return true;
    slot_describe(target, slot, &attribute);
    if (is_missing(field, data))
        return error_set(error, ERROR_INPUT, "%s is missing, and has no default", attribute.path);
    Text value = {0};
    target_print_value(&value, &attribute);
    blame(attribute.path, text_string(&value), error);
    text_free(&value);
    return false;
}

static bool validate_element(const Target *target, const TargetElement *element, Error *error)
{
    int count = schema_item_count(target, element);
    if (element->capacity && (count < 0 || count > element->capacity))
        return error_set(error, ERROR_INPUT, "%s appears %d times", element->name, count);
    for (int item = 0; item < count; item++) {
        for (int i = 0; i < element->field_count; i++)
            if (field_applies(&element->fields[i], target) &&
                !validate_slot(target, (TargetSlot){element, &element->fields[i], item}, error))
                return false;
        const char *key = slot_key(target, (TargetSlot){element, element->fields, item});
        if (key && find_item(target, element, key) != item)
            return error_set(error, ERROR_INPUT, "%s[%s] appears twice", element->name, key);
    }
    return true;
}

static bool validate_simt(const Target *target, Error *error)
{
    int64_t warp = target->cores.warp, least_bytes = warp * TARGET_MIN_LANE_REGISTERS * 4;
    if (warp & (warp - 1))
        return error_set(error, ERROR_INPUT, "cores.warp is %" PRId64 ", expected a power of two",
                         warp);
    if (target->cores.threads < warp)
        return error_set(error, ERROR_INPUT, "cores.threads is less than cores.warp");
    if (target->cores.register_bytes < least_bytes)
        return error_set(error, ERROR_INPUT,
                         "cores.registers is less than %" PRId64
                         " KiB, which is %d for each lane of one warp",
                         least_bytes / 1024, TARGET_MIN_LANE_REGISTERS);
    if (target_has_matrix_unit(target) && target->matrix.shape[0] * target->matrix.shape[1] % warp)
        return error_set(
            error, ERROR_INPUT,
            "the M x N of matrix.shape is not a multiple of cores.warp, which is %" PRId64, warp);
    return true;
}

/* A memory that may be absent has no bandwidth by default. */
static bool validate_level(const char *name, int64_t bytes, double bytes_per_second, Error *error)
{
    return !bytes || bytes_per_second >= 1e3 ||
           error_set(error, ERROR_INPUT, "%s.size needs a %s.bandwidth of at least 1 kB/s", name,
                     name);
}

bool target_validate(const Target *target, Error *error)
{
    for (int i = 0; schema_element(i); i++)
        if (!validate_element(target, schema_element(i), error))
            return false;
    if (target->power.cap_watts > 0 && target->power.cap_watts <= target->power.static_watts)
        return error_set(error, ERROR_INPUT, "power.cap leaves nothing above power.static");
    if (!validate_level("cache", target->cache.size_bytes, target->cache.bytes_per_second, error) ||
        !validate_level("sram", target->sram.size_bytes, target->sram.bytes_per_second, error))
        return false;
    if (target->links.topology == LINKS_FULL && target->node_chips > TARGET_MAX_FULLY_LINKED)
        return error_set(error, ERROR_INPUT, "links.chips is more than %d, too many to be `full`",
                         TARGET_MAX_FULLY_LINKED);
    if (target->family == FAMILY_WAFER)
        return core_list_check(target->defects.dead, target->mesh.cols, target->mesh.rows, error) ||
               error_prefix(error, "defects.dead");
    if (target->family == FAMILY_SIMT && !validate_simt(target, error))
        return false;
    return target->dram.burst_bytes <= target->dram.size_bytes ||
           error_set(error, ERROR_INPUT, "dram.burst is larger than dram.size");
}

bool target_has_format(const Target *target, const TargetFormat *format)
{
    DType sum = dtype_from_name(format->accumulate, strlen(format->accumulate));
    return target->matrix.count > 0 && (target_has_floats(target) || !dtype_is_float(sum));
}

bool target_has_matrix_unit(const Target *target)
{
    for (int i = 0; i < target->matrix.format_count; i++)
        if (target_has_format(target, &target->matrix.formats[i]))
            return true;
    return false;
}

const TargetFormat *target_matrix_format(const Target *target, DType input)
{
    return format_find(target, format_of_type(input));
}

double target_peak_macs_per_cycle(const Target *target, const TargetFormat *format)
{
    int64_t units = target_core_count(target) * target->matrix.count;
    int64_t macs = target->family == FAMILY_SYSTOLIC ? target->matrix.rows * target->matrix.cols
                                                     : target->matrix.macs;
    return (double)(units * macs) * format->rate;
}
