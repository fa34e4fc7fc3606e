kiln_layer(host kiln_support ${PTHREADPOOL_LIBRARY} Threads::Threads)

# kiln_simd_level(NAME FLAG...) compiles the kernels for one instruction set.
function(kiln_simd_level level)
  file(GLOB sources CONFIGURE_DEPENDS kernels/*.c)
  add_library(kiln_kernels_${level} OBJECT ${sources})
  target_compile_definitions(kiln_kernels_${level} PRIVATE SIMD_LEVEL=${level})
  target_compile_options(kiln_kernels_${level} PRIVATE ${ARGN})
  target_sources(kiln_host PRIVATE $<TARGET_OBJECTS:kiln_kernels_${level}>)
endfunction()

kiln_simd_level(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  kiln_simd_level(avx2 -mavx2 -mfma -mf16c)
  kiln_simd_level(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # GCC would load a step's operands early, and run out of registers for the sums.
  kiln_simd_level(neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

# The lanes and tile shapes of AVX-512 in portable code, so that any processor can test them.
if(KILN_TESTS)
  kiln_simd_level(wide -DVEC_LANES=16 -Wno-psabi)
endif()

add_executable(host_kernels EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/benchmarks/host_kernels.c)
target_link_libraries(host_kernels PRIVATE kiln_host)
