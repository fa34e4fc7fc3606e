/* Runs the model on .npy files. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "npy.h"

enum { EXIT_FAILED = 1, EXIT_BAD_USAGE = 2, PATH_BYTES = 4096, MOST_REPEATS = 1000000 };

static const char usage[] =
    "usage: run_model [-i] [NAME=]FILE.npy... [OPTION...]\n\n"
    "Inputs without names go in the model's order.\n\n"
    "  -o DIR          Write output_0.npy, output_1.npy, ... into this directory.\n"
    "  --entry NAME    Run this entry, and not the first.\n"
    "  --repeat N      Run N times, and give the median of the kernels' times. A first\n"
    "                  run's includes loading or compiling them.\n"
    "  --device N      Use the device of this number.\n"
    "  --weights FILE  Read the weights here, and not from weights.bin beside the program.\n";

typedef struct {
    const ModelEntry *entry;
    const char *directory, *weights;
    int repeats, device, word_count;
    char **words; /* that name inputs */
    ModelTensor *inputs, *outputs;
    double *times;
    Model *model;
    Message error;
} Job;

static void print_shape(int rank, const int64_t *dims, const int *lengths)
{
    printf("[");
    for (int d = 0; d < rank; d++)
        printf("%s%s%" PRId64, d ? "," : "", lengths && lengths[d] ? "<=" : "", dims[d]);
    printf("]");
}

/* Control characters in a model's names stay off the terminal. */
static void print_plainly(FILE *file, const char *text)
{
    for (; *text; text++)
        fputc((unsigned char)*text < ' ' || *text == 127 ? '?' : *text, file);
}

static void print_port(const char *kind, const ModelPort *port, const ModelTensor *tensor)
{
    printf("%-7s ", kind);
    print_plainly(stdout, port->name);
    printf("  %s", port->type);
    print_shape(port->rank, tensor ? tensor->dims : port->dims, tensor ? NULL : port->lengths);
    printf("\n");
}

static void print_help(void)
{
    fputs(usage, stdout);
    const ModelEntry *entry;
    for (int index = 0; (entry = model_entry(index)); index++) {
        printf("\nentry   ");
        print_plainly(stdout, entry->name);
        printf("\n");
        for (int i = 0; i < entry->input_count; i++)
            print_port("input", &entry->inputs[i], NULL);
        for (int i = 0; i < entry->output_count; i++)
            print_port("output", &entry->outputs[i], NULL);
    }
}

static bool read_count(Job *job, const char *option, const char *word, int least, int *count)
{
    char *end;
    long number = strtol(word, &end, 10);
    *count = (int)number;
    return (end != word && !*end && number >= least && number <= MOST_REPEATS) ||
           message_set(&job->error, "%s is \"%s\", expected a number from %d to %d", option, word,
                       least, MOST_REPEATS);
}

static bool read_option(Job *job, const char *option, const char *value)
{
    if (strcmp(option, "--repeat") == 0)
        return read_count(job, option, value, 1, &job->repeats);
    if (strcmp(option, "--device") == 0)
        return read_count(job, option, value, 0, &job->device);
    if (strcmp(option, "--entry") == 0) {
        for (int i = 0; (job->entry = model_entry(i)) && strcmp(job->entry->name, value) != 0;)
            i++;
        return job->entry ||
               message_set(&job->error, "there is no entry \"%s\"; --help lists them", value);
    }
    const char **path = strcmp(option, "-o") == 0          ? &job->directory
                        : strcmp(option, "--weights") == 0 ? &job->weights
                                                           : NULL;
    if (path)
        *path = value;
    return path || message_set(&job->error, "unknown option %s; see --help", option);
}

/* Gathers the words that name inputs at the start of the list. */
static bool read_arguments(Job *job, int count, char **words)
{
    job->words = words;
    bool ok = true;
    for (int i = 0; i < count && ok; i++) {
        char *word = words[i], *equals = word[0] == '-' ? strchr(word, '=') : NULL;
        if (word[0] != '-') {
            words[job->word_count++] = word;
        } else if (equals) {
            *equals = '\0';
            ok = read_option(job, word, equals + 1);
        } else if (strcmp(word, "-i") != 0) {
            ok = ++i < count ? read_option(job, word, words[i])
                             : message_set(&job->error, "%s needs a value; see --help", word);
        }
    }
    return ok;
}

static int find_named(const ModelEntry *entry, const char *word)
{
    for (int i = 0; i < entry->input_count; i++) {
        size_t length = strlen(entry->inputs[i].name);
        if (strncmp(word, entry->inputs[i].name, length) == 0 && word[length] == '=')
            return i;
    }
    return -1;
}

static bool load_input(Job *job, const char *word, bool takes_named)
{
    const ModelEntry *entry = job->entry;
    int index = find_named(entry, word);
    if ((index >= 0) != takes_named)
        return true;
    if (index < 0 && strchr(word, '=') && access(word, F_OK) != 0)
        return message_set(&job->error, "%s names no input and no file; --help lists the inputs",
                           word);
    const char *path = index < 0 ? word : word + strlen(entry->inputs[index].name) + 1;
    for (index += index < 0; !takes_named && index < entry->input_count && job->inputs[index].data;)
        index++;
    if (index == entry->input_count || job->inputs[index].data)
        return message_set(&job->error, "%s is one input too many; --help lists them", word);
    return npy_load(path, &entry->inputs[index], &job->inputs[index], &job->error);
}

static bool load_inputs(Job *job)
{
    bool ok = true;
    for (int i = 0; i < 2 * job->word_count && ok; i++)
        ok = load_input(job, job->words[i % job->word_count], i < job->word_count);
    for (int i = 0; i < job->entry->input_count && ok; i++)
        ok = job->inputs[i].data ||
             message_set(&job->error, "the input \"%s\" is missing; --help lists them",
                         job->entry->inputs[i].name);
    return ok;
}

static bool open_model(Job *job)
{
    char program[PATH_BYTES] = "", beside[PATH_BYTES + 16];
    char *slash =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    snprintf(beside, sizeof beside, "%.*sweights.bin", slash ? (int)(slash + 1 - program) : 0,
             program);
    job->model = model_open(job->weights ? job->weights : beside, job->device, &job->error);
    return job->model != NULL;
}

/* With its parents. */
static bool make_directory(const char *path, Message *error)
{
    char part[PATH_BYTES];
    for (size_t end = 0; path[end];) {
        end += 1 + strcspn(path + end + 1, "/");
        snprintf(part, sizeof part, "%.*s", (int)end, path);
        if (mkdir(part, 0777) != 0 && errno != EEXIST)
            return message_set(error, "cannot make %s: %s", part, strerror(errno));
    }
    return path[0] || message_set(error, "-o needs a directory");
}

static bool save_outputs(Job *job)
{
    if (job->directory && !make_directory(job->directory, &job->error))
        return false;
    for (int i = 0; i < job->entry->output_count; i++) {
        char path[PATH_BYTES + 32];
        print_port("output", &job->entry->outputs[i], &job->outputs[i]);
        if (!job->directory)
            continue;
        snprintf(path, sizeof path, "%s/output_%d.npy", job->directory, i);
        if (!npy_save(path, &job->entry->outputs[i], &job->outputs[i], &job->error))
            return false;
    }
    return true;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool run(Job *job)
{
    job->inputs = calloc((size_t)job->entry->input_count + 1, sizeof *job->inputs);
    job->outputs = calloc((size_t)job->entry->output_count + 1, sizeof *job->outputs);
    job->times = calloc((size_t)job->repeats, sizeof *job->times);
    if (!job->inputs || !job->outputs || !job->times)
        return message_set(&job->error, "out of memory");
    if (!load_inputs(job) || !open_model(job))
        return false;
    for (int i = 0; i < job->repeats; i++) {
        model_reset(job->model);
        if (!model_run(job->model, job->entry, job->inputs, job->outputs, &job->error))
            return false;
        job->times[i] = model_device_seconds(job->model);
    }
    qsort(job->times, (size_t)job->repeats, sizeof *job->times, compare_times);
    if (!save_outputs(job))
        return false;
    printf("kernels %.6f ms (measured on %s)\n", 1e3 * job->times[job->repeats / 2],
           model_device_name(job->model));
    return true;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return print_help(), 0;
    }
    Job job = {.entry = model_entry(0), .repeats = 1, .device = -1};
    int status = !read_arguments(&job, argc - 1, argv + 1) ? EXIT_BAD_USAGE
                 : run(&job)                               ? 0
                                                           : EXIT_FAILED;
    if (status) {
        fputs("run_model: error: ", stderr);
        for (char *line = strtok(job.error.text, "\n"); line; line = strtok(NULL, "\n")) {
            print_plainly(stderr, line);
            fputs("\n", stderr);
        }
    }
    for (int i = 0; job.inputs && i < job.entry->input_count; i++)
        free(job.inputs[i].data);
    free(job.inputs);
    free(job.outputs);
    free(job.times);
    model_close(job.model);
    return status;
}
