/* Sizes are known before writing and checksums only after, so the directory leads the file and the
 * checksums trail it. Each of the two ends with a checksum of its own, and padding must be zero. */
#include "targets/container.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "targets/record.h"

/* The high bit and the line ending show up a transfer in text mode. */
static const uint8_t magic[8] = {0x89, 'K', 'I', 'L', 'N', '\r', '\n', 0x1a};

enum { HEADER_BYTES = 24, DIRECTORY_ENTRY_BYTES = 24, TAG_BYTES = 4, HASH_BYTES = 8 };

/* Small enough to stay in cache between being hashed and being written. */
enum { CHUNK_BYTES = 256 * 1024 };

bool container_has_magic(const uint8_t *bytes, size_t size)
{
    return size >= sizeof magic && memcmp(bytes, magic, sizeof magic) == 0;
}

uint64_t container_hash(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

static uint64_t front_bytes(int count)
{
    return HEADER_BYTES + (uint64_t)count * DIRECTORY_ENTRY_BYTES + HASH_BYTES;
}

static uint64_t trailer_bytes(int count)
{
    return ((uint64_t)count + 1) * HASH_BYTES;
}

/* Where a section starts, given where the one before it ended. */
static uint64_t place(const Section *section, uint64_t after)
{
    bool starts_page = section->flags & SECTION_MAPPED && section->size > 0;
    return (uint64_t)round_up((int64_t)after, starts_page ? CONTAINER_PAGE_BYTES : 8);
}

/* Hashes a section on its way out, and gathers small writes into few large ones. */
typedef struct {
    const Sink *sink;
    XXH3_state_t *hash;
    Text pending;
} Writer;

static bool emit(Writer *writer, const void *bytes, size_t size, Error *error)
{
    XXH3_64bits_update(writer->hash, bytes, size);
    return sink_write(writer->sink, bytes, size, error);
}

static bool flush(Writer *writer, Error *error)
{
    size_t size = writer->pending.length;
    writer->pending.length = 0;
    return writer->pending.failed ? error_no_memory(error)
                                  : emit(writer, text_string(&writer->pending), size, error);
}

static bool write_hashed(void *context, const void *bytes, size_t size, Error *error)
{
    Writer *writer = context;
    const char *next = bytes;
    if (writer->pending.length + size > CHUNK_BYTES && !flush(writer, error))
        return false;
    for (; size >= CHUNK_BYTES; next += CHUNK_BYTES, size -= CHUNK_BYTES)
        if (!emit(writer, next, CHUNK_BYTES, error))
            return false;
    text_append(&writer->pending, next, size);
    return true;
}

static bool write_section(Writer *writer, const Section *section, Error *error)
{
    Sink hashed = {write_hashed, writer};
    XXH3_64bits_reset(writer->hash);
    return (section->stream ? section->stream(section->context, &hashed, error)
                            : sink_write(&hashed, section->bytes, section->size, error)) &&
           flush(writer, error);
}

/* Writes a block and then its checksum. */
static bool write_sealed(Text *block, const Sink *sink, Error *error)
{
    record_put_u64(block, container_hash(block->data, block->length));
    return block->failed ? error_no_memory(error)
                         : sink_write(sink, block->data, block->length, error);
}

static bool write_front(const Container *container, const Sink *sink, Error *error)
{
    uint64_t offsets[CONTAINER_MAX_SECTIONS], end = front_bytes(container->count);
    for (int i = 0; i < container->count; i++) {
        offsets[i] = place(&container->sections[i], end);
        end = offsets[i] + container->sections[i].size;
    }
    Text front = {0};
    text_append(&front, magic, sizeof magic);
    record_put_u32(&front, CONTAINER_VERSION);
    record_put_u32(&front, (uint32_t)container->count);
    record_put_u64(&front, end + trailer_bytes(container->count));
    for (int i = 0; i < container->count; i++) {
        text_append(&front, container->sections[i].tag, TAG_BYTES);
        record_put_u32(&front, container->sections[i].flags);
        record_put_u64(&front, offsets[i]);
        record_put_u64(&front, container->sections[i].size);
    }
    bool ok = write_sealed(&front, sink, error);
    text_free(&front);
    return ok;
}

bool container_write(const Container *container, const Sink *sink, Error *error)
{
    Writer writer = {sink, XXH3_createState()};
    Text trailer = {0};
    bool ok = writer.hash ? write_front(container, sink, error) : error_no_memory(error);
    uint64_t end = front_bytes(container->count);
    for (int i = 0; ok && i < container->count; i++) {
        const Section *section = &container->sections[i];
        uint64_t offset = place(section, end);
        ok = sink_write_zeros(sink, offset - end, error) && write_section(&writer, section, error);
        if (ok)
            record_put_u64(&trailer, XXH3_64bits_digest(writer.hash));
        end = offset + section->size;
    }
    ok = ok && write_sealed(&trailer, sink, error);
    text_free(&trailer);
    text_free(&writer.pending);
    XXH3_freeState(writer.hash);
    return ok;
}

static bool damaged(const char *problem, Error *error)
{
    return error_set(error, ERROR_INPUT, "the file is damaged: %s", problem);
}

static bool truncated(size_t size, uint64_t needed, const char *bound, Error *error)
{
    return error_set(error, ERROR_INPUT,
                     "the file is truncated: it has %zu bytes, expected %s%" PRIu64, size, bound,
                     needed);
}

static bool is_sealed(const uint8_t *block, uint64_t size, Error *error)
{
    RecordReader seal = {block + size - HASH_BYTES, HASH_BYTES, error};
    return record_u64(&seal) == container_hash(block, size - HASH_BYTES);
}

static bool check_identity(const uint8_t *bytes, size_t size, Error *error)
{
    if (size == 0)
        return error_set(error, ERROR_INPUT, "the file is empty");
    if (memcmp(bytes, magic, size < sizeof magic ? size : sizeof magic) != 0)
        return error_set(error, ERROR_INPUT, "not a Kiln program; make one with `kiln compile`");
    if (size < HEADER_BYTES)
        return truncated(size, HEADER_BYTES, "at least ", error);
    uint32_t version = record_u32(&(RecordReader){bytes + sizeof magic, 4, error});
    if (version > CONTAINER_VERSION)
        return error_set(error, ERROR_UNSUPPORTED,
                         "the file has format version %" PRIu32 ", and this Kiln reads up to "
                         "version %d; use a newer Kiln or compile the model again",
                         version, CONTAINER_VERSION);
    return version > 0 || damaged("its format version is 0", error);
}

/* Reads the rest of the header, and checks the file's size and the two sealed blocks. */
static bool read_header(Container *container, RecordReader *in, const uint8_t *bytes, size_t size)
{
    uint32_t count = record_u32(in);
    uint64_t declared = record_u64(in);
    if (count > CONTAINER_MAX_SECTIONS)
        return damaged("it claims too many sections", in->error);
    container->count = (int)count;
    uint64_t front = front_bytes(container->count), trailer = trailer_bytes(container->count);
    if (size < front && size < declared)
        return truncated(size, declared, "", in->error);
    if (size < front || !is_sealed(bytes, front, in->error) || declared < front + trailer)
        return damaged("the header fails its checksum", in->error);
    if (size < declared)
        return truncated(size, declared, "", in->error);
    if (size > declared)
        return damaged("there are bytes after its end", in->error);
    return is_sealed(bytes + size - trailer, trailer, in->error) ||
           damaged("the table of checksums fails its own", in->error);
}

/* Reads a directory entry, for a section that lies between `*end` and `limit`. Moves `*end`. */
static bool read_section(Section *section, RecordReader *in, const uint8_t *bytes, uint64_t *end,
                         uint64_t limit)
{
    memcpy(section->tag, record_bytes(in, TAG_BYTES), TAG_BYTES);
    section->flags = record_u32(in);
    uint64_t offset = record_u64(in);
    section->size = record_u64(in);
    if (strspn(section->tag, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != TAG_BYTES ||
        offset != place(section, *end) || offset > limit || section->size > limit - offset)
        return damaged("the directory is malformed", in->error);
    for (; *end < offset; ++*end)
        if (bytes[*end])
            return damaged("the padding between sections is not zero", in->error);
    *end += section->size;
    section->bytes = bytes + offset;
    if (section->flags & SECTION_MAPPED ||
        container_hash(section->bytes, section->size) == section->hash)
        return true;
    return error_set(in->error, ERROR_INPUT, "the file is damaged: section %s fails its checksum",
                     section->tag);
}

bool container_read(Container *container, const uint8_t *bytes, size_t size, Error *error)
{
    if (error_failed(error) || !check_identity(bytes, size, error))
        return false;
    RecordReader in = {bytes, size, error};
    record_bytes(&in, sizeof magic + sizeof(uint32_t));
    if (!read_header(container, &in, bytes, size))
        return false;
    uint64_t end = front_bytes(container->count), limit = size - trailer_bytes(container->count);
    RecordReader hashes = {bytes + limit, size - limit, error};
    for (int i = 0; i < container->count; i++) {
        container->sections[i] = (Section){.hash = record_u64(&hashes)};
        if (!read_section(&container->sections[i], &in, bytes, &end, limit))
            return false;
    }
    return end == limit || damaged("the sections do not fill it", error);
}
