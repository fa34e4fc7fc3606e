#include "passes/pins.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "passes/family.h"

enum { FIELD_ORDER = ROLE_COUNT, FIELD_UNIT, FIELD_DEPTH, FIELD_DEAL };
static const char *const fields[] = {"b", "m", "n", "k", "order", "unit", "depth", "deal", NULL};
static const char *const deals[] = {"b", "m", "n", [ROLE_K] = "none", NULL};
static const char *const orders[] = {"mn", "nm", NULL};
static const char *const units[] = {
    [MAP_MATRIX] = "matrix", [MAP_MATRIX_SWAPPED] = "swapped", [MAP_VECTOR] = "vector", NULL};
static const char SPACES[] = " \t\r\n", TIMES_SIGN[] = "\xc3\x97";

/* Moves past a word and the spaces around it, and returns its place among `words`. Otherwise -1,
 * with an error that lists them. */
static int read_word(const char **at, const char *what, const char *const *words, Error *error)
{
    *at += strspn(*at, SPACES);
    size_t length = strcspn(*at, " \t\r\n,=");
    Text known = {0};
    for (int i = 0; words[i]; i++) {
        if (strlen(words[i]) == length && strncasecmp(words[i], *at, length) == 0) {
            *at += length + strspn(*at + length, SPACES);
            text_free(&known);
            return i;
        }
        text_format(&known, "%s%s", i ? ", " : "", words[i]);
    }
    error_set(error, ERROR_INPUT, "\"%.*s\" is no %s; these are: %s", (int)length, *at, what,
              text_string(&known));
    text_free(&known);
    return -1;
}

/* Reads 4x56. */
static bool read_sizes(const char **at, Shape *sizes)
{
    for (;; ++*at) {
        int64_t size = 0;
        for (*at += strspn(*at, SPACES); isdigit((unsigned char)**at) && size <= MAX_ELEMENTS;
             ++*at)
            size = 10 * size + (**at - '0');
        *at += strspn(*at, SPACES);
        if (size < 1 || size > MAX_ELEMENTS || sizes->rank == MAX_RANK)
            return false;
        sizes->dims[sizes->rank++] = size;
        if (strncmp(*at, TIMES_SIGN, 2) == 0)
            ++*at;
        else if (**at != 'x' && **at != 'X')
            return !**at || **at == ',';
    }
}

static bool read_value(TilePin *pin, int field, const char **at, Error *error)
{
    if (field == FIELD_ORDER) {
        pin->rest.outer = read_word(at, "order", orders, error) ? ROLE_N : ROLE_M;
    } else if (field == FIELD_UNIT) {
        pin->rest.mappings = 1u << max_i64(read_word(at, "unit", units, error), 0);
    } else if (field == FIELD_DEAL) {
        pin->rest.dealt = 1 + read_word(at, "class to deal", deals, error);
    } else if (field == FIELD_DEPTH) {
        Shape depth = {0};
        if (!read_sizes(at, &depth) || depth.rank > 1 || depth.dims[0] > TILE_MAX_COPIES)
            return error_set(error, ERROR_INPUT, "depth must be from 1 to %d", TILE_MAX_COPIES);
        pin->rest.depth = (int)depth.dims[0];
    } else if (!read_sizes(at, &pin->sizes[field])) {
        error_set(error, ERROR_INPUT,
                  "%s must be whole numbers above 0, as in %s=128 or %s=4x56, with a comma before "
                  "the next field",
                  fields[field], fields[field], fields[field]);
    }
    return !error_failed(error);
}

bool pin_parse(TilePin *pin, const char *text, Error *error)
{
    *pin = (TilePin){pin->node, .rest = {.is_set = true}};
    unsigned seen = 0;
    do {
        int field = read_word(&text, "field of a tile", fields, error);
        if (field < 0)
            return false;
        if (seen >> field & 1)
            return error_set(error, ERROR_INPUT, "%s is given twice", fields[field]);
        seen |= 1u << field;
        if (*text++ != '=')
            return error_set(error, ERROR_INPUT, "%s lacks its = and value", fields[field]);
        if (!read_value(pin, field, &text, error))
            return false;
        if (*text && *text++ != ',')
            return error_set(error, ERROR_INPUT, "a comma must follow the value of %s",
                             fields[field]);
    } while (text[strspn(text, SPACES)]);
    return true;
}

static int count_axes(const Kernel *kernel, const ContractionRole *classes, ContractionRole role)
{
    int count = 0;
    for (int a = 0; a < kernel->nest.rank; a++)
        count += classes[a] == role;
    return count;
}

ContractionRole pin_unsuited_class(const TilePin *pin, const Kernel *kernel)
{
    ContractionRole classes[MAX_RANK], role = 0;
    tiling_classify_axes(kernel, classes);
    for (; role < ROLE_COUNT; role++) {
        const Shape *given = &pin->sizes[role];
        int count = count_axes(kernel, classes, role);
        if (given->rank > 1 ? given->rank != count : !count && shape_elements(given) > 1)
            break;
    }
    return role;
}

static bool refuse_sizes(const Kernel *kernel, const ContractionRole *classes, ContractionRole role,
                         Error *error)
{
    Text axes = {0};
    pin_print_sizes(&axes, kernel, kernel->nest.dims);
    error_set(error, ERROR_INPUT,
              "the pinned %s does not suit its axes, which are %s; %s %s would fit", fields[role],
              axes.length ? text_string(&axes) : "none",
              count_axes(kernel, classes, role) ? "one number, or a size for each axis of"
                                                : "a pin without",
              fields[role]);
    text_free(&axes);
    return false;
}

/* One number fills the class from its innermost axis, as far as it makes whole rows. A size beyond
 * an axis is all of it. */
static void apply_sizes(Kernel *kernel, const ContractionRole *classes, ContractionRole role,
                        const Shape *given)
{
    int64_t left = given->dims[0];
    for (int a = kernel->nest.rank - 1, at = given->rank; a >= 0 && given->rank; a--) {
        int64_t extent = kernel->nest.dims[a];
        if (classes[a] != role)
            continue;
        kernel->pin.sizes[a] = min_i64(given->rank > 1 ? given->dims[--at] : left, extent);
        left = max_i64(left / extent, 1);
    }
}

bool pin_apply(const TilePin *pin, Kernel *kernel, const Target *target, Error *error)
{
    ContractionRole classes[MAX_RANK];
    tiling_classify_axes(kernel, classes);
    kernel->pin = pin->rest;
    if (kernel->pin.mappings & ~(1u << MAP_VECTOR) && !tiling_matrix_format(kernel, target))
        return error_set(error, ERROR_INPUT,
                         "it has no product that the matrix unit takes; unit=vector would fit");
    if (kernel->pin.dealt && (!pass_family(target)->deals_loops || target->cores.count == 1))
        return error_set(
            error, ERROR_INPUT,
            "only several systolic cores are dealt a loop; a pin without deal would fit");
    bool can_deal = !kernel->pin.dealt || kernel->pin.dealt == 1 + ROLE_K;
    for (int a = 0; a < kernel->nest.rank; a++)
        can_deal |= kernel->pin.dealt == 1 + (int)classes[a];
    if (!can_deal)
        return error_set(error, ERROR_INPUT,
                         "it has no axis of class %s to deal; a pin without deal would fit",
                         fields[kernel->pin.dealt - 1]);
    ContractionRole unsuited = pin_unsuited_class(pin, kernel);
    if (unsuited != ROLE_COUNT)
        return refuse_sizes(kernel, classes, unsuited, error);
    for (ContractionRole role = 0; role < ROLE_COUNT; role++)
        apply_sizes(kernel, classes, role, &pin->sizes[role]);
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (axes_have(kernel_whole_axes(kernel), a) && kernel->pin.sizes[a] &&
            kernel->pin.sizes[a] < kernel->nest.dims[a])
            return error_set(error, ERROR_INPUT,
                             "attention keeps its heads whole; a pin without n would fit");
    }
    return true;
}

bool pin_relax(KernelPin *pin)
{
    int64_t *largest = pin->sizes;
    for (int64_t *size = pin->sizes; size < pin->sizes + MAX_RANK; size++)
        largest = *size > *largest ? size : largest;
    if (*largest > 1) {
        *largest = ceil_div(*largest, 2);
        return true;
    }
    bool was_set = pin->is_set;
    *pin = (KernelPin){0};
    return was_set;
}

static void start_field(Text *text, size_t start, int field)
{
    text_format(text, "%s%s=", text->length > start ? "," : "", fields[field]);
}

void pin_print_sizes(Text *text, const Kernel *kernel, const int64_t *sizes)
{
    ContractionRole classes[MAX_RANK];
    tiling_classify_axes(kernel, classes);
    size_t start = text->length;
    for (ContractionRole role = 0; role < ROLE_COUNT; role++) {
        for (int a = 0, count = 0; a < kernel->nest.rank; a++) {
            if (classes[a] != role)
                continue;
            if (!count)
                start_field(text, start, (int)role);
            text_format(text, "%s%" PRId64, count++ ? "x" : "", sizes[a]);
        }
    }
}

void pin_print_tiling(Text *text, const Kernel *kernel, const Tiling *tiling)
{
    size_t start = text->length;
    pin_print_sizes(text, kernel, tiling->sizes);
    ContractionRole outer = tiling_outer_class(tiling, kernel);
    if (outer != ROLE_COUNT) {
        start_field(text, start, FIELD_ORDER);
        text_add(text, orders[outer == ROLE_N]);
    }
    if (kernel->contraction >= 0) {
        start_field(text, start, FIELD_UNIT);
        text_add(text, units[tiling->mapping]);
    }
    start_field(text, start, FIELD_DEPTH);
    text_format(text, "%d", tiling->stages > 1 ? tiling->stages : 1);
    if (tiling->dealt) {
        start_field(text, start, FIELD_DEAL);
        text_add(text, deals[tiling_dealt_class(tiling, kernel)]);
    }
}
