# The kernels need CUDA 12.3 and compute capability 8.0. To build for one GPU only, which is
# quicker, pass for example -DCMAKE_CUDA_ARCHITECTURES=90.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12.3 REQUIRED)
set(device_sources device_cuda.c ${kernels})
set(device_library CUDA::cudart_static)
# The kernels say where a multiply-add is fused.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
