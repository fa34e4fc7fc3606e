#include "support/factors.h"

#define AS_ITEM(name) name,
const char *const factors_extra_names[] = {FACTORS_EXTRA_NAMES(AS_ITEM) NULL};

const char *factors_extra_name(unsigned extras, int input)
{
    for (; input > 2; input--)
        extras &= extras - 1;
    return factors_extra_names[__builtin_ctz(extras | 1u << (FACTORS_MAX_EXTRAS - 1))];
}

Factors factors_of(unsigned extras, const DType *inputs)
{
    Factors factors = {{{inputs[0]}, {inputs[1]}}, 1};
    for (inputs += 2; extras; extras &= extras - 1) {
        int bit = __builtin_ctz(extras);
        factors.types[bit / FACTOR_EXTRAS][1 + bit % FACTOR_EXTRAS] = *inputs++;
    }
    return factors;
}

Factors factors_of_views(unsigned extras, const View *inputs)
{
    DType types[FACTORS_MAX_INPUTS];
    for (int i = 0; i < factors_input_count(extras); i++)
        types[i] = inputs[i].dtype;
    return factors_of(extras, types);
}

static DType values_of(const Factors *factors, int side)
{
    return factors->types[side][FACTOR_VALUES];
}

DType factors_read_type(const Factors *factors)
{
    for (int side = 0; side < 2; side++) {
        if (dtype_is_wide(values_of(factors, side)) && !factors_are_scaled(factors, side) &&
            (factors_are_scaled(factors, !side) || dtype_is_narrow(values_of(factors, !side))))
            return values_of(factors, side);
    }
    return factors_are_scaled(factors, 0) || factors_are_scaled(factors, 1) ? DTYPE_F32
                                                                            : DTYPE_NONE;
}

DType factors_sum_type(const Factors *factors)
{
    DType a = values_of(factors, 0), b = values_of(factors, 1);
    return factors_read_type(factors) || (dtype_is_f8(a) && dtype_is_f8(b)) ? DTYPE_F32
                                                                            : dtype_product(a, b);
}

static const char *check_side(const Factors *factors, int side)
{
    const DType *types = factors->types[side];
    DType values = types[FACTOR_VALUES], scale = types[FACTOR_SCALE], zero = types[FACTOR_ZERO];
    DType read = factors_read_type(factors);
    if (read && (values != read || factors_are_scaled(factors, side)) && !dtype_is_narrow(values))
        return "only integers and floats of 8 bits or fewer are converted or scaled";
    if (scale && !dtype_is_wide(scale) && scale != DTYPE_F8E8M0 && scale != DTYPE_F8E4M3FN)
        return "a scale is f32, bf16, f16, f8e8m0 or f8e4m3fn";
    if (zero && !dtype_is_wide(zero) && (!dtype_is_narrow(zero) || dtype_is_packed(zero)))
        return "a zero point is f32, bf16, f16, or a type that is converted but not packed";
    if (types[FACTOR_POSITIONS] && (types[FACTOR_POSITIONS] != DTYPE_U2X4 ||
                                    dtype_is_packed(values) || dtype_size(values) > 4))
        return "positions are u2x4, for values of 32 bits or fewer that are not packed";
    return NULL;
}

const char *factors_problem(const Factors *factors)
{
    const char *problem = check_side(factors, 0);
    return problem ? problem : check_side(factors, 1);
}

DType factors_decoded_type(const Factors *factors, int side)
{
    DType read = factors_read_type(factors);
    return read ? read : values_of(factors, side);
}

bool factors_need_decoding(const Factors *factors, int side)
{
    return factors->types[side][FACTOR_POSITIONS] ||
           factors_decoded_type(factors, side) != values_of(factors, side);
}

void factors_measure(const Shape *shape, unsigned extras, const int64_t *const *strides,
                     bool accumulate, int64_t sizes[ROLE_COUNT])
{
    for (int role = 0; role < ROLE_COUNT; role++)
        sizes[role] = 1;
    for (int d = 0; d < shape->rank; d++) {
        bool moves[2] = {false, false};
        for (int i = 0; i < factors_input_count(extras); i++)
            moves[factors_side(extras, i)] |= strides[1 + i][d] != 0;
        sizes[contraction_role(strides[0][d], moves[0], moves[1])] *= shape->dims[d];
    }
    if (!accumulate)
        sizes[ROLE_K] = max_i64(sizes[ROLE_K], 1);
}
