#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/text.h"

static bool system_error(Error *error, const char *action, const char *path)
{
    return error_set(error, errno == ENOMEM ? ERROR_MEMORY : ERROR_FILE, "cannot %s %s: %s", action,
                     path, strerror(errno));
}

static bool read_stream(MappedFile *file, int descriptor, const char *path, Error *error)
{
    const size_t limit = (size_t)2 << 30; /* an endless device must not take all memory */
    Text text = {0};
    char chunk[16384];
    for (ssize_t got; (got = read(descriptor, chunk, sizeof chunk)) != 0 && !text.failed;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (text.length >= limit)
            errno = EFBIG;
        if (got < 0 || text.length >= limit) {
            system_error(error, "read", path);
            text_free(&text);
            return false;
        }
        text_append(&text, chunk, (size_t)got);
    }
    file->size = text.length;
    file->data = (const uint8_t *)text_take(&text);
    return file->data || error_no_memory(error);
}

bool file_map(MappedFile *file, const char *path, Error *error)
{
    *file = (MappedFile){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return system_error(error, "open", path);
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
        void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data != MAP_FAILED)
            *file = (MappedFile){data, (size_t)status.st_size, true};
    }
    bool ok = file->is_mapped || read_stream(file, descriptor, path, error);
    close(descriptor);
    return ok;
}

void file_unmap(MappedFile *file)
{
    if (file->is_mapped)
        munmap((void *)file->data, file->size);
    else
        free((void *)file->data);
    *file = (MappedFile){0};
}

bool sink_write(const Sink *sink, const void *bytes, size_t size, Error *error)
{
    return size == 0 || sink->write(sink->context, bytes, size, error);
}

bool sink_write_zeros(const Sink *sink, size_t size, Error *error)
{
    static const char zeros[4096];
    for (size_t part; size; size -= part) {
        part = size < sizeof zeros ? size : sizeof zeros;
        if (!sink_write(sink, zeros, part, error))
            return false;
    }
    return true;
}

/* Gives the output a fresh name beside its destination: links the open file, or else creates one.
 */
static bool name_temporary(OutputFile *file)
{
    char open_file[64];
    snprintf(open_file, sizeof open_file, "/proc/self/fd/%d", file->descriptor);
    for (int attempt = 0; attempt < 1000; attempt++) {
        char leaf[64];
        snprintf(leaf, sizeof leaf, ".kiln-%ld-%d.partial", (long)getpid(), attempt);
        char *name = file_beside(file->destination, leaf);
        if (!name) {
            errno = ENOMEM;
            return false;
        }
        bool named;
        if (file->descriptor >= 0) {
            named = linkat(AT_FDCWD, open_file, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
        } else {
            file->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            named = file->descriptor >= 0;
        }
        if (named) {
            file->temporary = name;
            return true;
        }
        free(name);
        if (errno != EEXIST)
            break;
    }
    return false;
}

static void open_unnamed(OutputFile *file)
{
#ifdef O_TMPFILE
    char *directory = file_beside(file->destination, ".");
    if (directory && access("/proc/self/fd", X_OK) == 0)
        file->descriptor = open(directory, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    free(directory);
#else
    (void)file;
#endif
}

bool output_open(OutputFile *file, const char *path, Error *error)
{
    *file = (OutputFile){.path = path, .descriptor = -1};
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
        return file->descriptor >= 0 || system_error(error, "write", path);
    }
    file->destination = exists ? realpath(path, NULL) : strdup(path);
    if (!file->destination)
        return system_error(error, "write", path);
    open_unnamed(file);
    if (file->descriptor < 0 && !name_temporary(file)) {
        system_error(error, "write", path);
        free(file->destination);
        return false;
    }
    if (exists)
        fchmod(file->descriptor, status.st_mode & 0777);
    return true;
}

static bool write_output(void *context, const void *bytes, size_t size, Error *error)
{
    const OutputFile *file = context;
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(file->descriptor, (const char *)bytes + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return system_error(error, "write", file->path);
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return true;
}

Sink output_sink(OutputFile *file)
{
    return (Sink){write_output, file};
}

bool output_finish(OutputFile *file, Error *error)
{
    if (!error_failed(error) && file->destination && !file->temporary && !name_temporary(file))
        system_error(error, "write", file->path);
    if (close(file->descriptor) != 0)
        system_error(error, "write", file->path);
    if (!error_failed(error) && file->temporary && rename(file->temporary, file->destination) != 0)
        system_error(error, "write", file->path);
    if (error_failed(error) && file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->destination);
    return !error_failed(error);
}

bool file_write(const char *path, const void *bytes, size_t size, Error *error)
{
    OutputFile file;
    if (!output_open(&file, path, error))
        return false;
    write_output(&file, bytes, size, error);
    return output_finish(&file, error);
}

bool file_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_make_directory(const char *path, Error *error)
{
    char *parent = strdup(path);
    if (!parent)
        return error_no_memory(error);
    for (char *at = parent; *at; at++) {
        if (*at != '/' || at == parent)
            continue;
        *at = '\0';
        mkdir(parent, 0777); /* a failure that matters recurs below */
        *at = '/';
    }
    free(parent);
    if (mkdir(path, 0777) == 0 || (errno == EEXIST && file_is_directory(path)))
        return true;
    return system_error(error, "create the directory", path);
}

const char *file_leaf(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *file_beside(const char *path, const char *name)
{
    Text text = {0};
    if (name[0] != '/')
        text_append(&text, path, (size_t)(file_leaf(path) - path));
    text_add(&text, name);
    return text_take(&text);
}

bool file_has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path), tail = strlen(extension);
    return length >= tail && strcasecmp(path + length - tail, extension) == 0;
}

bool file_is_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool file_is_same(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 &&
           (S_ISREG(first.st_mode) || S_ISDIR(first.st_mode)) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool file_is_same_place(const char *a, const char *b)
{
    char *home_a = file_beside(a, "."), *home_b = file_beside(b, ".");
    bool is_same =
        home_a && home_b && file_is_same(home_a, home_b) && strcmp(file_leaf(a), file_leaf(b)) == 0;
    free(home_a);
    free(home_b);
    return is_same || file_is_same(a, b);
}
