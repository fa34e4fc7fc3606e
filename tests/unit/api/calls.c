#include "tests/unit/api/calls.h"

void assert_succeeds(kiln_error *error)
{
    ck_assert_msg(!error, "%.1500s", kiln_error_message(error));
}

void assert_refused(kiln_error *error, kiln_status status, const char *part)
{
    ASSERT_CONTAINS(kiln_error_message(error), part);
    ck_assert_int_eq(kiln_error_status(error), status);
    kiln_error_destroy(error);
}

kiln_options *systolic_options(void)
{
    kiln_options *options;
    assert_succeeds(kiln_options_create("systolic", &options));
    return options;
}

kiln_program *compile_path(const char *path, kiln_options *options)
{
    kiln_program *program;
    assert_succeeds(kiln_compile(path, options, &program));
    kiln_options_destroy(options);
    return program;
}

kiln_program *compile_affine(kiln_options *options)
{
    return compile_path(test_file("affine.kir", "graph \"main\" {\n"
                                                "  %x : f32[2,3] = input \"x\"\n"
                                                "  %w : f32[3,2] = constant [1, 2, 3, 4, 5, 6]\n"
                                                "  %b : f32[] = constant [0.5]\n"
                                                "  %p : f32[2,2] = matmul %x, %w from \"product\"\n"
                                                "  %y : f32[2,2] = add %p, %b from \"bias\"\n"
                                                "  output \"y\" = %y\n"
                                                "}\n"),
                        options);
}

kiln_run_options *run_options(void)
{
    kiln_run_options *options;
    assert_succeeds(kiln_run_options_create(&options));
    return options;
}

kiln_machine *machine_with(const kiln_program *program, void (*turn)(kiln_run_options *, int))
{
    kiln_run_options *options = run_options();
    kiln_machine *machine;
    turn(options, 1);
    assert_succeeds(kiln_machine_create(program, options, &machine));
    kiln_run_options_destroy(options);
    return machine;
}

void assert_is_affine(kiln_program *program)
{
    kiln_machine *machine;
    kiln_tensor x = {KILN_F32, 2, {2, 3}, (float[]){1, 0, -1, 2, 3, 4}}, y;
    machine = machine_with(program, kiln_run_options_check);
    assert_succeeds(kiln_machine_run(machine, NULL, &x, 1, &y, 1));
    ck_assert(y.dtype == KILN_F32 && y.rank == 2 && y.dims[0] == 2 && y.dims[1] == 2);
    static const float expected[] = {-3.5f, -3.5f, 31.5f, 40.5f};
    ck_assert_mem_eq(y.data, expected, sizeof expected);
    kiln_machine_destroy(machine);
}
