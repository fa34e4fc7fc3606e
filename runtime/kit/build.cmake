# A model that Kiln exported. This builds the library `model`, which model.h declares, and the
# program run_model:
#
#     cmake -B build && cmake --build build --parallel
#     build/run_model --help
cmake_minimum_required(VERSION 3.18)
project(model LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

@device@
add_library(model STATIC model.c lengths.c program.c ${device_sources})
target_include_directories(model PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(model PRIVATE ${device_library})
add_executable(run_model main.c npy.c)
target_link_libraries(run_model PRIVATE model)
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/weights.bin ${PROJECT_BINARY_DIR}/weights.bin SYMBOLIC
       COPY_ON_ERROR)
endif()
