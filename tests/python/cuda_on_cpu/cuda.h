// Enough of CUDA for a C++ compiler to build exported kernels, which device.cpp then runs.
#ifndef KILN_TESTS_CUDA_H
#define KILN_TESTS_CUDA_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define __device__
#define __forceinline__ inline
#define __global__
#define __launch_bounds__(...)

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

extern uint4 threadIdx, blockIdx;
extern unsigned char *shared;

// What a lane gives to the others of its warp.
struct Offer {
    unsigned words[6];
};

// Waits for the rest of the warp, and returns every lane's offer.
const Offer *meet_warp(Offer offer);
bool __syncthreads_or(bool holds);
// Ends the run unless these bytes of shared memory exist and are aligned.
void check_shared(int at, int bytes);
// A copy happens only once it is waited for.
void start_copy(int to, const unsigned char *from, int bytes);
void copy_commit();
void finish_copies(int groups_left);

template <typename To, typename From> inline To same_bits(From from)
{
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

#define __uint_as_float same_bits<float, unsigned>
#define __float_as_uint same_bits<unsigned, float>
#define __longlong_as_double same_bits<double, long long>
#define __double_as_longlong same_bits<long long, double>
#define __clzll(x) ((x) ? __builtin_clzll(x) : 64)
#define __funnelshift_r(low, high, shift) (unsigned)(((uint64_t)(high) << 32 | (low)) >> (shift))
#define __syncthreads() __syncthreads_or(false)
#define __shfl_sync(mask, bits, lane) meet_warp({{bits}})[(lane) % 32].words[0]
#define __shfl_xor_sync(mask, bits, lanes) __shfl_sync(mask, bits, threadIdx.x ^ (lanes))
#define make_uint4(...) (uint4{__VA_ARGS__})

// One thread runs at a time.
#define atomicAdd(at, x) (*(at) += (x))
#define atomicAnd(at, x) (*(at) &= (x))
#define atomicOr(at, x) (*(at) |= (x))
#define atomicXor(at, x) (*(at) ^= (x))
#define atomicMin(at, x) (*(at) = MIN(*(at), x))
#define atomicMax(at, x) (*(at) = MAX(*(at), x))
#define atomicCAS __sync_val_compare_and_swap

#endif
