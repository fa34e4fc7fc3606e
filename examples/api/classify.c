/* Compiles, runs and profiles the Fashion-MNIST classifier through the C API.
 *
 *     classify examples/fashion-mnist/model.onnx examples/fashion-mnist/images.npy */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <kiln/kiln.h>

enum { IMAGES = 8, SIDE = 28, CLASSES = 10 };

static void check(kiln_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "classify: %s\n", kiln_error_message(error));
    kiln_error_destroy(error);
    exit(EXIT_FAILURE);
}

/* A .npy file ends with its elements. */
static void read_pixels(const char *path, float *pixels, size_t size_bytes)
{
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, -(long)size_bytes, SEEK_END) != 0 ||
        fread(pixels, size_bytes, 1, file) != 1) {
        fprintf(stderr, "classify: cannot read %d images from %s\n", IMAGES, path);
        exit(EXIT_FAILURE);
    }
    fclose(file);
}

static kiln_program *compile(const char *path)
{
    kiln_options *options;
    kiln_program *program;
    check(kiln_options_create("systolic", &options));
    check(kiln_options_bind_dim(options, "batch", IMAGES));
    check(kiln_compile(path, options, &program));
    kiln_options_destroy(options);
    return program;
}

static void classify(kiln_program *program, const float *pixels)
{
    kiln_machine *machine;
    kiln_tensor images = {KILN_F32, 4, {IMAGES, 1, SIDE, SIDE}, pixels}, logits;
    check(kiln_machine_create(program, NULL, &machine));
    check(kiln_machine_run(machine, NULL, &images, 1, &logits, 1));
    printf("classes:");
    const float *scores = logits.data;
    for (int image = 0; image < IMAGES; image++, scores += CLASSES) {
        int best = 0;
        for (int i = 1; i < CLASSES; i++)
            best = scores[i] > scores[best] ? i : best;
        printf(" %d", best);
    }
    printf("\n");
    kiln_machine_destroy(machine);
}

static void print_profile(const kiln_program *program)
{
    kiln_profile *profile;
    check(kiln_profile_create(program, NULL, NULL, &profile));
    printf("simulated: %" PRId64 " cycles, %.1f%% of the peak\n",
           kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_CYCLES),
           100 * kiln_profile_mfu(profile));
    kiln_profile_destroy(profile);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: classify MODEL.onnx IMAGES.npy\n");
        return 2;
    }
    float pixels[IMAGES * SIDE * SIDE];
    read_pixels(argv[2], pixels, sizeof pixels);
    kiln_program *program = compile(argv[1]);
    classify(program, pixels);
    print_profile(program);
    kiln_program_destroy(program);
    return 0;
}
