/* No file may crash the importer. These tests mean most under the sanitisers. */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/unit/onnx/checks.h"

enum { TRIES = 100 }; /* of each operator */

static Text small_model(void)
{
    Writer w = {18};
    write_input(&w, "x", DTYPE_F32, "1 2 4 4");
    write_weight(&w, "w", DTYPE_F32, SHAPE(2, 1, 1, 2), NULL);
    WRITE_INTS(&w, "s", 0, -1);
    write_node(&w, "a = Conv x w group=2 pads=[0,1,0,0] @c");
    write_node(&w, "b i = MaxPool a kernel_shape=[2,2] auto_pad=VALID");
    write_node(&w, "c = Reshape b s");
    write_node(&w, "y = Gemm c c transB=1 alpha=0.5");
    write_output(&w, "y", DTYPE_F32);
    const char *path = write_model(&w);
    ck_assert(assert_survives(path));
    Error error = {0};
    MappedFile file;
    Text bytes = {0};
    ASSERT_OK(file_map(&file, path, &error), &error);
    text_append(&bytes, file.data, file.size);
    file_unmap(&file);
    return bytes;
}

START_TEST(refuses_every_truncation)
{
    Text model = small_model();
    for (size_t size = 1; size < model.length; size++)
        assert_refused(write_bytes("cut.onnx", model.data, size), NULL, "truncated");
    text_free(&model);
}
END_TEST

START_TEST(survives_damage_to_every_byte)
{
    static const uint8_t flips[] = {1, 2, 4, 8, 16, 32, 64, 128, 255};
    Text model = small_model();
    for (size_t at = 0; at < model.length; at++) {
        const char original = model.data[at];
        for (int i = 0; i <= COUNT_OF(flips); i++) {
            model.data[at] = i < COUNT_OF(flips) ? (char)(original ^ flips[i]) : 0;
            Error error = {0};
            Arena arena = {0};
            const char *path = write_bytes("damaged.onnx", model.data, model.length);
            bool imports = assert_survives(path);
            ck_assert(onnx_summarize(path, NULL, &arena, &(OnnxSummary){0}, &error) || !imports);
            error_clear(&error);
            arena_free(&arena);
        }
        model.data[at] = original;
    }
    text_free(&model);
}
END_TEST

static int below(uint64_t *seed, int limit)
{
    return (int)(random_next(seed) % (uint64_t)limit);
}

/* Mostly small, so that a node gets past its first checks. */
static int64_t random_number(uint64_t *seed)
{
    static const int64_t small[] = {1, 1, 1, 2, 2, 0, 0, 3, -1};
    static const int64_t large[] = {-7, 17, 1 << 20, INT32_MAX, MAX_ELEMENTS, INT64_MAX, INT64_MIN};
    return below(seed, 8) ? small[below(seed, COUNT_OF(small))]
                          : large[below(seed, COUNT_OF(large))];
}

static int random_length(uint64_t *seed, int rank)
{
    const int lengths[] = {rank, rank - 2, 2 * rank, 2 * rank - 4, 1, below(seed, 20)};
    return (int)max_i64(lengths[below(seed, COUNT_OF(lengths))], 0);
}

static void random_input(Writer *w, uint64_t *seed, const char *name, int rank, DType dtype)
{
    static const char *const sizes[] = {"2", "2", "2", "2", "2",      "2",
                                        "1", "1", "4", "0", "1000000"};
    Text dims = {0};
    for (int d = 0; d < rank; d++)
        text_format(&dims, "%s ", sizes[below(seed, COUNT_OF(sizes))]);
    write_input(w, name, dtype, text_string(&dims));
    text_free(&dims);
}

static void random_operand(Writer *w, uint64_t *seed, const char *name, int rank, DType dtype)
{
    int64_t ints[2 * MAX_RANK];
    float reals[2 * MAX_RANK];
    int length = random_length(seed, rank), kind = below(seed, 6);
    for (int i = 0; i < length; i++) {
        ints[i] = random_number(seed);
        reals[i] = below(seed, 8) ? (float)ints[i] : 1 / (float)ints[i];
    }
    if (kind < 2)
        write_weight(w, name, DTYPE_I64, SHAPE(length), ints);
    else if (kind == 2)
        write_weight(w, name, DTYPE_F32, SHAPE(length), reals);
    else if (kind == 3)
        random_input(w, seed, name, below(seed, 4), below(seed, 2) ? dtype : DTYPE_I64);
    else
        random_input(w, seed, name, rank, dtype);
}

static bool is_among(const char *name, const char *names)
{
    const char *found = names;
    while ((found = strstr(found + 1, name)) && (found[-1] != ' ' || found[strlen(name)] != ' '))
        continue;
    return found;
}

static const char *random_string(uint64_t *seed, const char *name)
{
    static const char *const choices[][6] = {
        {"auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "NOTSET"},
        {"mode", "linear", "cubic", "reflect", "wrap", "CRD"},
        {"equation", "...", "i...i,...->...", "ab,bc", "...a,...b,...c", "aabb->ba"},
        {"direction", "LEFT", "LEFT", "RIGHT", "RIGHT", "UP"},
        {"keep_aspect_ratio_policy", "stretch", "stretch", "not_larger", "not_smaller", "other"},
        {"coordinate_transformation_mode", "half_pixel_symmetric", "align_corners", "asymmetric",
         "tf_crop_and_resize", "pytorch_half_pixel"},
    };
    for (int i = 0; i < COUNT_OF(choices); i++) {
        if (strcmp(choices[i][0], name) == 0)
            return choices[i][1 + below(seed, 5)];
    }
    return NULL;
}

static void random_attribute(Text *node, uint64_t *seed, const char *name, int rank)
{
    const char *string = random_string(seed, name);
    text_format(node, " %s=", name);
    if (string) {
        text_add(node, string);
    } else if (is_among(name, " alpha beta bias epsilon gamma lambd max min momentum value ")) {
        text_format(node, "%" PRId64 ".0", random_number(seed));
    } else if (is_among(name, " axes dilations ends kernel_shape output_padding output_shape pads "
                              "perm split starts strides ")) {
        int spatial = is_among(name, " pads ") ? 2 * rank - 4 : rank - 2;
        text_add(node, "[");
        for (int i = below(seed, 3) ? spatial : random_length(seed, rank); i > 0; i--)
            text_format(node, "%" PRId64 ",", random_number(seed));
    } else {
        text_format(node, "%" PRId64, random_number(seed));
    }
}

/* A row of the reference page, split at its bars: name, inputs, outputs, attributes. */
static bool try_random_node(char *const *cells, uint64_t *seed)
{
    static const DType dtypes[] = {DTYPE_F32, DTYPE_F32, DTYPE_F16,
                                   DTYPE_I64, DTYPE_U8,  DTYPE_BOOL};
    Writer w = {6 + below(seed, 22)};
    DType dtype = dtypes[below(seed, COUNT_OF(dtypes))];
    int rank = below(seed, 6) ? below(seed, 5) + below(seed, 2) : below(seed, MAX_RANK + 1);
    int count = atoi(cells[1]) + (strchr(cells[1], 'o') ? below(seed, 4) : 0);
    Text node = {0};
    text_format(&node, "y %s= %s", strchr(cells[2], 'o') && below(seed, 2) ? "z " : "", cells[0]);
    for (char name[] = "a"; *name < 'a' + count; ++*name) {
        if (*name == 'a' && below(seed, 4))
            random_input(&w, seed, name, rank, dtype);
        else
            random_operand(&w, seed, name, rank, dtype);
        text_format(&node, " %s", *name > 'a' && !below(seed, 6) ? "_" : name);
    }
    char *names = strdup(cells[3]), *rest = names;
    for (char *name; (name = strtok_r(rest, " `,", &rest));) {
        if (!below(seed, strcmp(name, "kernel_shape") ? 3 : 2))
            random_attribute(&node, seed, name, rank);
    }
    write_node(&w, "%s", text_string(&node));
    write_output(&w, "y", 0);
    free(names);
    text_free(&node);
    return assert_survives(write_model(&w));
}

START_TEST(survives_random_nodes_of_every_operator)
{
    Text page = {0};
    uint64_t seed = 1;
    int tried = 0, imported = 0;
    onnx_print_operator_reference(&page);
    char *lines = page.data;
    for (char *line; (line = strtok_r(lines, "\n", &lines));) {
        if (strncmp(line, "| `", 3) != 0)
            continue;
        char *cells[4] = {strtok_r(line, "| `", &line)};
        char *end_of_domain = strrchr(cells[0], '.');
        if (end_of_domain)
            *end_of_domain = ':';
        line = strchr(line, '|');
        for (int i = 1; i < COUNT_OF(cells); i++)
            cells[i] = strtok_r(line, "|", &line);
        for (int i = 0; i < TRIES; i++, tried++)
            imported += try_random_node(cells, &seed);
    }
    ck_assert_int_gt(imported, tried / 5); /* so the lowerings are reached */
    text_free(&page);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, refuses_every_truncation);
    tcase_add_test(tests, survives_damage_to_every_byte);
    tcase_add_test(tests, survives_random_nodes_of_every_operator);
}
