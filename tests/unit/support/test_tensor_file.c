/* Tensor files, against bytes written out by hand from the formats' definitions. */
#include <zip.h>

#include "support/file.h"
#include "support/tensor_file.h"
#include "tests/unit/testing.h"

#define BYTES(literal) literal, sizeof literal - 1

static Arena arena;

static void free_arena(void)
{
    arena_free(&arena);
}

static const char *save(const void *bytes, size_t size)
{
    Error error = {0};
    const char *path = test_path("tensor");
    ASSERT_OK(file_write(path, bytes, size, &error), &error);
    return path;
}

static Text npy_bytes(int version, const char *header, const void *data, size_t size)
{
    Text file = {0};
    uint32_t length = (uint32_t)strlen(header);
    text_format(&file, "\x93NUMPY%c%c", version, 0);
    text_append(&file, &length, version == 1 ? 2 : 4);
    text_add(&file, header);
    text_append(&file, data, size);
    return file;
}

static const char *save_npy(int version, const char *header, const void *data, size_t size)
{
    Text file = npy_bytes(version, header, data, size);
    const char *path = save(file.data, file.length);
    text_free(&file);
    return path;
}

static void assert_tensor(const Tensor *tensor, DType dtype, Shape shape, const void *data)
{
    ck_assert_int_eq(tensor->dtype, dtype);
    ck_assert(shape_equal(&tensor->shape, &shape));
    ck_assert_int_eq((uintptr_t)tensor->data % 8, 0);
    ck_assert_mem_eq(tensor->data, data, (size_t)tensor_bytes(tensor));
}

static void assert_holds(const char *path, DType dtype, Shape shape, const void *data)
{
    Error error = {0};
    NamedTensors tensors = {0};
    ASSERT_OK(tensor_file_read(path, &arena, &tensors, &error), &error);
    ck_assert_int_eq(tensors.count, 1);
    ck_assert_ptr_null(tensors.items[0].name);
    assert_tensor(&tensors.items[0].tensor, dtype, shape, data);
}

static void assert_refused(const char *path, const char *part)
{
    Error error = {0};
    NamedTensors tensors = {0};
    ck_assert(!tensor_file_read(path, &arena, &tensors, &error));
    ASSERT_CONTAINS(error_message(&error), path);
    ASSERT_FAILS(false, &error, part);
}

START_TEST(reads_each_npy_version)
{
    const float values[] = {1.5f, -2};
    const char *header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }   \n";
    assert_holds(save_npy(_i, header, values, sizeof values), DTYPE_F32, SHAPE(2), values);
}
END_TEST

START_TEST(reads_big_endian_fortran_order)
{
    const char *header = "{\"shape\":(2L,3L),'fortran_order':True,'descr':'>i2'}";
    assert_holds(save_npy(1, header, BYTES("\0\1\0\4\0\2\0\5\0\3\xff\xfa")), DTYPE_I16, SHAPE(2, 3),
                 (int16_t[]){1, 2, 3, 4, 5, -6});
}
END_TEST

START_TEST(reads_scalars_empties_bools_and_bf16)
{
    assert_holds(save_npy(1, "{'descr':'<V2','shape':()}", BYTES("\x80\x3f")), DTYPE_BF16,
                 (Shape){0}, (uint16_t[]){0x3f80});
    assert_holds(save_npy(1, "{'descr':'<u8','fortran_order':True,'shape':(3,0)}", BYTES("")),
                 DTYPE_U64, SHAPE(3, 0), "");
    assert_holds(save_npy(1, "{'descr':'|b1','shape':(3,)}", BYTES("\0\xff\1")), DTYPE_BOOL,
                 SHAPE(3), "\0\1\1");
}
END_TEST

START_TEST(refuses_bad_npy)
{
    assert_refused(save(BYTES("")), "empty");
    assert_refused(save(BYTES("\x93NUMPY\1\0\x40\0{")), "cut short");
    assert_refused(save_npy(4, "{}", BYTES("")), "version 4");
    assert_refused(save_npy(1, "{'descr':'<c8','shape':()}", BYTES("")), "'<c8'");
    assert_refused(save_npy(1, "{'descr':[('a','<f4')],'shape':()}", BYTES("")), "plain array");
    assert_refused(save_npy(1, "{'descr':'<f4','shape':(2,)}", BYTES("1234")), "needs 8");
    assert_refused(save_npy(1, "{'descr':'<f4','shape':(99999999999999999999,)}", BYTES("")),
                   "too large");
}
END_TEST

static void add_member(zip_t *archive, const char *name, const Text *bytes, int method)
{
    zip_source_t *source = zip_source_buffer(archive, bytes->data, bytes->length, 0);
    zip_int64_t index = zip_file_add(archive, name, source, 0);
    ck_assert_int_eq(zip_set_file_compression(archive, (zip_uint64_t)index, method, 0), 0);
}

static const char *save_npz(const char *second_header)
{
    const char *path = test_path("tensors.npz");
    Text first = npy_bytes(1, "{'descr':'|u1','shape':(3,)}", BYTES("abc"));
    Text second = npy_bytes(2, second_header, BYTES("\7\0\0\0"));
    zip_t *archive = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    add_member(archive, "input.1.npy", &first, ZIP_CM_STORE);
    add_member(archive, "mask.npy", &second, ZIP_CM_DEFLATE);
    ck_assert_int_eq(zip_close(archive), 0);
    text_free(&first);
    text_free(&second);
    return path;
}

START_TEST(reads_npz)
{
    Error error = {0};
    NamedTensors tensors = {0};
    const char *path = save_npz("{'descr':'<i4','shape':()}");
    ASSERT_OK(tensor_file_read(path, &arena, &tensors, &error), &error);
    ck_assert_int_eq(tensors.count, 2);
    ck_assert_str_eq(tensors.items[0].name, "input.1");
    ck_assert_str_eq(tensors.items[1].name, "mask");
    assert_tensor(&tensors.items[0].tensor, DTYPE_U8, SHAPE(3), "abc");
    assert_tensor(&tensors.items[1].tensor, DTYPE_I32, (Shape){0}, (int32_t[]){7});
    assert_refused(save_npz("{'descr':'|O','shape':()}"), "member \"mask\": NumPy's type '|O'");
    assert_refused(save(BYTES("PK\3\4 and no more")), "damaged");
}
END_TEST

START_TEST(reads_pb_in_each_encoding)
{
    const float floats[] = {1, -2};
    assert_holds(save(BYTES("\x08\2\x10\1\x4a\x08\0\0\x80\x3f\0\0\0\xc0")), DTYPE_F32, SHAPE(2),
                 floats);
    assert_holds(save(BYTES("\x0a\2\1\2\x10\1\x22\x08\0\0\x80\x3f\0\0\0\xc0")), DTYPE_F32,
                 SHAPE(1, 2), floats);
    assert_holds(save(BYTES("\x08\2\x10\1\x22\4\0\0\x80\x3f\x25\0\0\0\xc0")), DTYPE_F32, SHAPE(2),
                 floats);
    assert_holds(save(BYTES("\x08\2\x10\3\x28\5\x28\xfe\xff\xff\xff\xff\xff\xff\xff\xff\1")),
                 DTYPE_I8, SHAPE(2), (int8_t[]){5, -2});
    assert_holds(save(BYTES("\x10\x0a\x2a\2\x80\x78")), DTYPE_F16, (Shape){0},
                 (uint16_t[]){0x3c00});
    assert_holds(save(BYTES("\x10\7\x38\xac\2")), DTYPE_I64, (Shape){0}, (int64_t[]){300});
    assert_holds(save(BYTES("\x10\x0c\x58\7")), DTYPE_U32, (Shape){0}, (uint32_t[]){7});
    assert_holds(save(BYTES("\x10\x0b\x51\0\0\0\0\0\0\0\x40")), DTYPE_F64, (Shape){0},
                 (double[]){2});
    assert_holds(save(BYTES("\x08\2\x10\x09\x4a\2\x05\0")), DTYPE_BOOL, SHAPE(2), "\1\0");
    assert_holds(save(BYTES("\x08\0\x10\1")), DTYPE_F32, SHAPE(0), "");
}
END_TEST

START_TEST(refuses_bad_pb)
{
    assert_refused(save(BYTES("1.0, 2.0, 3.0\n")), "neither .npy nor .npz");
    assert_refused(save(BYTES("\x08\2\x10\7\x38\1")), "holds 1 elements, but its shape needs 2");
    assert_refused(save(BYTES("\x08\2\x10\1\x4a\1a")), "holds 1 bytes, but its shape needs 8");
    assert_refused(save(BYTES("\x10\x08\x32\1a")), "string is not supported");
    assert_refused(save(BYTES("\x10\1\x70\1")), "another file");
    assert_refused(save(BYTES("\x08\xff\xff\xff\xff\xff\xff\x7f\x10\1")), "too large");
}
END_TEST

static void assert_written(TensorFormat format, const Tensor *tensor, const void *bytes,
                           size_t size)
{
    Error error = {0};
    MappedFile file;
    ASSERT_OK(tensor_file_write(test_path("out"), format, "y", tensor, &error), &error);
    ASSERT_OK(file_map(&file, test_path("out"), &error), &error);
    ck_assert_uint_eq(file.size, size);
    ck_assert_mem_eq(file.data, bytes, size);
    file_unmap(&file);
}

START_TEST(writes_both_formats)
{
    Tensor tensor = {DTYPE_I16, SHAPE(2), (int16_t[]){1, -1}};
    assert_written(TENSOR_FORMAT_PB, &tensor, BYTES("\x08\2\x10\5\x42\1y\x4a\4\1\0\xff\xff"));
    assert_written(TENSOR_FORMAT_NPY, &tensor,
                   BYTES("\x93NUMPY\1\0\x76\0"
                         "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }"
                         "                                                            \n"
                         "\1\0\xff\xff"));
}
END_TEST

START_TEST(every_type_round_trips)
{
    for (DType dtype = 0; dtype < DTYPE_LIMIT; dtype++) {
        if (!dtype_is_onnx(dtype) || (_i == TENSOR_FORMAT_NPY && dtype_is_storage(dtype)))
            continue;
        Error error = {0};
        Tensor tensor = {dtype, SHAPE(1, 2), (uint64_t[]){0x0100010001000001, 1}};
        ASSERT_OK(tensor_file_write(test_path("out"), _i, NULL, &tensor, &error), &error);
        assert_holds(test_path("out"), dtype, tensor.shape, tensor.data);
    }
}
END_TEST

static void read_or_refuse(const void *bytes, size_t size)
{
    Error error = {0};
    NamedTensors tensors = {0};
    bool ok = tensor_file_read(save(bytes, size), &arena, &tensors, &error);
    ck_assert(ok != error_failed(&error));
    error_clear(&error);
}

static void damage_everywhere(const char *path)
{
    Error error = {0};
    MappedFile file;
    ASSERT_OK(file_map(&file, path, &error), &error);
    size_t size = file.size;
    uint8_t *bytes = arena_copy(&arena, file.data, size, 1);
    file_unmap(&file);
    for (size_t at = 0; at < size; at++) {
        read_or_refuse(bytes, at);
        for (int bit = 0; bit < 8; bit++) {
            bytes[at] ^= 1 << bit;
            read_or_refuse(bytes, size);
            bytes[at] ^= 1 << bit;
        }
    }
}

START_TEST(survives_damage)
{
    damage_everywhere(save_npz("{'descr':'<i4','shape':()}"));
    damage_everywhere(
        save_npy(1, "{'descr':'>i2','fortran_order':True,'shape':(1,2)}", BYTES("abcd")));
    damage_everywhere(save(BYTES("\x0a\2\1\2\x10\1\x42\1y\x22\4\0\0\x80\x3f\x25\0\0\0\xc0")));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, free_arena);
    tcase_add_loop_test(tests, reads_each_npy_version, 1, 4);
    tcase_add_test(tests, reads_big_endian_fortran_order);
    tcase_add_test(tests, reads_scalars_empties_bools_and_bf16);
    tcase_add_test(tests, refuses_bad_npy);
    tcase_add_test(tests, reads_npz);
    tcase_add_test(tests, reads_pb_in_each_encoding);
    tcase_add_test(tests, refuses_bad_pb);
    tcase_add_test(tests, writes_both_formats);
    tcase_add_loop_test(tests, every_type_round_trips, TENSOR_FORMAT_NPY, TENSOR_FORMAT_PB + 1);
    tcase_add_test(tests, survives_damage);
}
