/* Reads descriptions from XML. This is the only file that uses libxml2.
 *
 * The parser's events are applied straight to the Target, so there is no tree. `extends` reads its
 * base first, with a parser of its own. A document type declaration is refused, which leaves no
 * way to declare an entity or to name another file. */
#include <libxml/parser.h>
#include <libxml/parserInternals.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/file.h"
#include "support/table.h"
#include "targets/shipped.h"
#include "targets/target_schema.h"

enum { MAX_EXTENDS = 32, MAX_XML_BYTES = 1 << 20 };

typedef struct Reader {
    Target *target;
    Error *error;
    const char *name;             /* the path or shipped name, for messages */
    const char *identity;         /* the same for every spelling of the path */
    const struct Reader *derived; /* the description that extends this one */
    xmlParserCtxt *parser;
    Arena arena;
    Table seen; /* the elements so far */
    Text path;  /* of the open element, below the root */
    bool in_root;
} Reader;

typedef struct {
    const char *name, *value;
} Attribute;

typedef ARRAY(Attribute) Attributes;

static bool read_description(Target *target, const char *name_or_path, const char *beside,
                             const Reader *derived, Error *error);

static bool is_space(int c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool starts_attribute(const char *at, const char *name)
{
    size_t length = strlen(name);
    return is_space(at[0]) && strncmp(at + 1, name, length) == 0 &&
           (at[length + 1] == '=' || is_space(at[length + 1]));
}

/* The line of an attribute of the tag just read or, for NULL, of its `<`. The parser only knows
 * where the tag ends, which may be several lines on. */
static int line_in_tag(const Reader *reader, const char *attribute)
{
    const xmlParserInput *input = reader->parser->input;
    int line = input->line;
    for (const xmlChar *at = input->cur; at-- > input->base && *at != '<';) {
        if (attribute && starts_attribute((const char *)at, attribute))
            break;
        line -= *at == '\n';
    }
    return line;
}

static bool fail_at(const Reader *reader, int line)
{
    return error_prefix(reader->error, "%s:%d", reader->name, line);
}

static bool fail_in_tag(const Reader *reader, const char *attribute)
{
    return fail_at(reader, line_in_tag(reader, attribute));
}

/* libxml2 gives five pointers for each: name, prefix, namespace, value and its end. */
static bool copy_attributes(Reader *reader, int count, const xmlChar **raw, Attributes *attributes)
{
    for (; count > 0; count--, raw += 5) {
        if (xmlStrEqual(raw[2], BAD_CAST "http://www.w3.org/2001/XMLSchema-instance"))
            continue; /* hints for editors */
        const xmlChar *start = raw[3], *end = raw[4];
        while (start < end && is_space(*start))
            start++;
        while (start < end && is_space(end[-1]))
            end--;
        char *value = arena_substring(&reader->arena, (const char *)start, (size_t)(end - start));
        Attribute attribute = {(const char *)raw[0], value};
        if (!value || !ARRAY_PUSH(&reader->arena, attributes, attribute))
            return error_no_memory(reader->error);
    }
    return true;
}

/* Removes an attribute from the list, and returns its value or NULL. */
static const char *take(Attributes *attributes, const char *name)
{
    for (int i = 0; i < attributes->count; i++) {
        Attribute *found = &attributes->items[i];
        if (strcmp(found->name, name) != 0)
            continue;
        const char *value = found->value;
        memmove(found, found + 1, (size_t)(--attributes->count - i) * sizeof *found);
        return value;
    }
    return NULL;
}

static bool apply_attributes(Reader *reader, const TargetElement *element, int item,
                             const Attributes *attributes)
{
    for (int i = 0; i < attributes->count; i++) {
        Attribute attribute = attributes->items[i];
        TargetSlot slot = {
            element, schema_find_field(reader->target, element, attribute.name, reader->error),
            item};
        if (!slot.field || !slot_parse(reader->target, slot, attribute.value, reader->error))
            return fail_in_tag(reader, attribute.name);
    }
    return true;
}

/* Gives the machine its file's name, or the default if that will not do, but never its base's. */
static void name_after_file(Reader *reader)
{
    const char *leaf = file_leaf(reader->name);
    const char *dot = strrchr(leaf, '.');
    char *stem = arena_substring(&reader->arena, leaf, dot ? (size_t)(dot - leaf) : strlen(leaf));
    Error ignored = {0};
    TargetSlot slot = {schema_element(0),
                       schema_find_field(reader->target, schema_element(0), "name", &ignored)};
    if (!stem || !slot_parse(reader->target, slot, stem, &ignored))
        slot_parse(reader->target, slot, slot.field->fallback, &ignored);
    error_clear(&ignored);
}

/* The root has two attributes that the schema lacks, and a misspelling may be nearest to those. */
static bool check_root_attributes(Reader *reader, const Attributes *attributes)
{
    const TargetElement *root = schema_element(0);
    for (int i = 0; i < attributes->count; i++) {
        Nearest nearest = {.word = attributes->items[i].name};
        nearest_offer(&nearest, "version");
        nearest_offer(&nearest, "extends");
        for (int j = 0; j < root->field_count; j++)
            nearest_offer(&nearest, root->fields[j].name);
        if (strcmp(nearest.best, nearest.word) != 0) {
            schema_fail_nearest(&nearest, "target: unknown attribute", reader->error);
            return fail_in_tag(reader, nearest.word);
        }
    }
    return true;
}

static bool check_version(Reader *reader, const char *text)
{
    double version = TARGET_XML_VERSION;
    if (text && !quantity_parse(QUANTITY_COUNT, text, &version, reader->error))
        error_prefix(reader->error, "target.version");
    else if (version != TARGET_XML_VERSION)
        error_set(reader->error, ERROR_UNSUPPORTED,
                  "the description has version %.0f, and this Kiln reads version %d", version,
                  TARGET_XML_VERSION);
    return !error_failed(reader->error) || fail_in_tag(reader, "version");
}

static bool read_root(Reader *reader, const char *tag, Attributes *attributes)
{
    const TargetElement *root = schema_element(0);
    if (strcmp(tag, root->name) != 0) {
        error_set(reader->error, ERROR_INPUT, "the root element is <%s>, expected <%s>", tag,
                  root->name);
        return fail_in_tag(reader, NULL);
    }
    reader->in_root = true;
    if (!check_version(reader, take(attributes, "version")) ||
        !check_root_attributes(reader, attributes))
        return false;
    /* The family comes first, since a base that has none may need it. */
    Attribute family = {"family", take(attributes, "family")};
    if (family.value &&
        !apply_attributes(reader, root, 0, &(Attributes){.items = &family, .count = 1}))
        return false;
    const char *base = take(attributes, "extends");
    if (base && !read_description(reader->target, base, reader->name, reader, reader->error))
        return fail_in_tag(reader, "extends");
    name_after_file(reader);
    target_forget_validation(reader->target);
    return apply_attributes(reader, root, 0, attributes);
}

/* The index of the item that a tag describes, or -1. */
static int open_item(Reader *reader, const TargetElement *element, Attributes *attributes)
{
    if (!element->capacity)
        return 0;
    const char *key = take(attributes, element->fields->name);
    if (key)
        return slot_open_item(reader->target, element, key, reader->error);
    for (int i = 0; i < attributes->count; i++) /* a misspelt key is the likelier mistake */
        schema_find_field(reader->target, element, attributes->items[i].name, reader->error);
    error_set(reader->error, ERROR_INPUT, "%s needs the attribute \"%s\"", element->name,
              element->fields->name);
    return -1;
}

static bool note_first_sight(Reader *reader, const TargetElement *element, int item)
{
    const void *place = slot_data(reader->target, (TargetSlot){element, element->fields, item});
    int64_t earlier = table_get(&reader->seen, &place, sizeof place);
    if (earlier != TABLE_MISSING)
        return error_set(reader->error, ERROR_INPUT, "this %s is already described on line %d",
                         element->name, (int)earlier);
    int line = line_in_tag(reader, NULL);
    return table_put(&reader->seen, &reader->arena, &place, sizeof place, line) ||
           error_no_memory(reader->error);
}

static bool read_child(Reader *reader, const char *tag, Attributes *attributes)
{
    text_format(&reader->path, "%s%s", reader->path.length ? "." : "", tag);
    if (reader->path.failed)
        return error_no_memory(reader->error);
    const TargetElement *element =
        schema_find_element(reader->target, text_string(&reader->path), reader->error);
    if (element && (element == schema_element(0) || strchr(tag, '.')))
        error_set(reader->error, ERROR_INPUT, "<%s> cannot stand here", tag);
    int item = error_failed(reader->error) ? -1 : open_item(reader, element, attributes);
    if (item < 0 || !note_first_sight(reader, element, item))
        return fail_in_tag(reader, NULL);
    return apply_attributes(reader, element, item, attributes);
}

static void on_start(void *context, const xmlChar *tag, const xmlChar *prefix, const xmlChar *uri,
                     int namespace_count, const xmlChar **namespaces, int count, int defaulted,
                     const xmlChar **raw)
{
    (void)prefix, (void)uri, (void)namespace_count, (void)namespaces, (void)defaulted;
    Reader *reader = context;
    Attributes attributes = {0};
    if (error_failed(reader->error) || !copy_attributes(reader, count, raw, &attributes) ||
        !(reader->in_root ? read_child : read_root)(reader, (const char *)tag, &attributes))
        xmlStopParser(reader->parser);
}

static void on_end(void *context, const xmlChar *tag, const xmlChar *prefix, const xmlChar *uri)
{
    (void)tag, (void)prefix, (void)uri;
    Text *path = &((Reader *)context)->path;
    if (!path->length)
        return;
    const char *dot = strrchr(path->data, '.');
    path->length = dot ? (size_t)(dot - path->data) : 0;
    path->data[path->length] = '\0';
}

static void refuse(Reader *reader, int line, const char *problem)
{
    if (!error_failed(reader->error)) {
        error_set(reader->error, ERROR_INPUT, "%s", problem);
        fail_at(reader, line);
    }
    xmlStopParser(reader->parser);
}

static void on_text(void *context, const xmlChar *text, int length)
{
    Reader *reader = context;
    int first = 0, line = reader->parser->input->line;
    while (first < length && is_space(text[first]))
        first++;
    for (int i = first; i < length; i++)
        line -= text[i] == '\n';
    if (first < length)
        refuse(reader, line, "stray text; values go in attributes, as in <vector lanes=\"64\"/>");
}

static void on_doctype(void *context, const xmlChar *name, const xmlChar *public_id,
                       const xmlChar *system_id)
{
    (void)name, (void)public_id, (void)system_id;
    Reader *reader = context;
    refuse(reader, reader->parser->input->line, "a description may have no DOCTYPE; remove it");
}

#if LIBXML_VERSION >= 21200
typedef const xmlError XmlError;
#else
typedef xmlError XmlError;
#endif

static void on_error(void *context, XmlError *problem)
{
    Reader *reader = context;
    if (problem->level < XML_ERR_ERROR || error_failed(reader->error))
        return;
    const char *message = problem->message ? problem->message : "";
    const char *first_line = arena_substring(&reader->arena, message, strcspn(message, "\n"));
    Text text = {0};
    text_escape(&text, first_line ? first_line : "");
    error_set(reader->error, ERROR_INPUT, "not valid XML: %s", text_string(&text));
    text_free(&text);
    fail_at(reader, problem->line > 0 ? problem->line : 1);
}

static void on_chatter(void *context, const char *format, ...)
{
    (void)context, (void)format;
}

/* Errors of encoding bypass the parser's handlers, and by default are printed. The thread's
 * handlers are therefore borrowed for as long as the parser runs. */
static void run_quietly(Reader *reader)
{
    xmlStructuredErrorFunc structured = xmlStructuredError;
    xmlGenericErrorFunc generic = xmlGenericError;
    void *structured_context = xmlStructuredErrorContext, *generic_context = xmlGenericErrorContext;
    xmlSetStructuredErrorFunc(reader, on_error);
    xmlSetGenericErrorFunc(NULL, on_chatter);
    if (xmlParseDocument(reader->parser) != 0)
        refuse(reader, 1, "not valid XML");
    xmlSetStructuredErrorFunc(structured_context, structured);
    xmlSetGenericErrorFunc(generic_context, generic);
}

/* Editors re-encode a file without mending its declaration. A byte-order mark is better evidence,
 * and so is finding "UTF-16" spelt in single bytes. */
static bool encoding_is_evident(const char *xml, size_t size)
{
    size_t head = size < 64 ? size : 64;
    return (uint8_t)xml[0] >= 0xef || memmem(xml, head, "utf-16", 6) ||
           memmem(xml, head, "UTF-16", 6);
}

static bool parse(Reader *reader, const char *xml, size_t size)
{
    if (size == 0 || size > MAX_XML_BYTES)
        return error_set(reader->error, ERROR_INPUT, "%s: the file is %s", reader->name,
                         size ? "too large to be a description" : "empty");
    xmlInitParser();
    reader->parser = xmlCreateMemoryParserCtxt(xml, (int)size);
    if (!reader->parser)
        return error_no_memory(reader->error);
    /* NOENT only turns &amp; and its kin into characters, since no other entity can exist. */
    xmlCtxtUseOptions(reader->parser,
                      XML_PARSE_NONET | XML_PARSE_NOENT |
                          (encoding_is_evident(xml, size) ? XML_PARSE_IGNORE_ENC : 0));
    *reader->parser->sax = (xmlSAXHandler){.initialized = XML_SAX2_MAGIC,
                                           .startElementNs = on_start,
                                           .endElementNs = on_end,
                                           .characters = on_text,
                                           .internalSubset = on_doctype,
                                           .serror = on_error};
    reader->parser->userData = reader;
    run_quietly(reader);
    xmlFreeParserCtxt(reader->parser);
    text_free(&reader->path);
    arena_free(&reader->arena);
    return !error_failed(reader->error);
}

static bool check_chain(const Reader *reader)
{
    int depth = 0;
    for (const Reader *derived = reader->derived; derived; derived = derived->derived) {
        if (strcmp(derived->identity, reader->identity) == 0)
            return error_set(reader->error, ERROR_INPUT, "extends %s, which makes a cycle",
                             reader->name);
        if (++depth > MAX_EXTENDS)
            return error_set(reader->error, ERROR_INPUT,
                             "more than %d descriptions extend one another", MAX_EXTENDS);
    }
    return true;
}

static bool read_file(Reader *reader, const char *path)
{
    MappedFile file;
    if (!file_map(&file, path, reader->error))
        return false;
    char *resolved = realpath(path, NULL);
    reader->name = path;
    reader->identity = resolved ? resolved : path;
    bool ok = check_chain(reader) && parse(reader, (const char *)file.data, file.size);
    free(resolved);
    file_unmap(&file);
    return ok;
}

static bool read_description(Target *target, const char *name_or_path, const char *beside,
                             const Reader *derived, Error *error)
{
    Reader reader = {target, error, name_or_path, name_or_path, derived};
    Nearest nearest = {.word = name_or_path};
    for (const ShippedTarget *shipped = shipped_targets; shipped->name; shipped++) {
        if (strcmp(shipped->name, name_or_path) == 0)
            return check_chain(&reader) && parse(&reader, shipped->xml, strlen(shipped->xml));
        nearest_offer(&nearest, shipped->name);
    }
    char *path = file_beside(beside ? beside : "", name_or_path);
    if (!path)
        return error_no_memory(error);
    bool is_path = strpbrk(name_or_path, "/.") || (*name_or_path && access(path, F_OK) == 0);
    bool ok =
        is_path ? read_file(&reader, path) : schema_fail_nearest(&nearest, "unknown target", error);
    free(path);
    return ok;
}

bool target_read(Target *target, const char *name_or_path, const char *beside, Error *error)
{
    target_start(target);
    return read_description(target, name_or_path, beside, NULL, error);
}

bool target_load(Target *target, const char *name_or_path, const char *const *settings,
                 int setting_count, Error *error)
{
    if (!target_read(target, name_or_path, NULL, error))
        return false;
    if (setting_count)
        target_forget_validation(target);
    for (int i = 0; i < setting_count; i++)
        if (!target_set(target, settings[i], error))
            return error_prefix(error, "--set");
    return target_validate(target, error) || error_prefix(error, "%s", name_or_path);
}

const char *target_shipped_name(int index)
{
    for (int i = 0; shipped_targets[i].name; i++)
        if (i == index)
            return shipped_targets[i].name;
    return NULL;
}
