cmake_minimum_required(VERSION 3.18)
project(kiln VERSION 0.1.0 LANGUAGES C)

option(KILN_TESTS "Build the tests (needs Check)" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)
option(KILN_SANITIZE "Build with ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Results must not depend on the C compiler, so it may fuse no multiply-add by itself.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE KILN_VERSION="${PROJECT_VERSION}")
if(KILN_WERROR)
  add_compile_options(-Werror)
endif()
if(KILN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g -UNDEBUG)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

# kiln_layer(NAME LIBRARY...) makes the static library kiln_NAME from this directory's C files.
function(kiln_layer name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(kiln_${name} STATIC ${sources})
  target_link_libraries(kiln_${name} PUBLIC ${ARGN})
endfunction()

foreach(layer support ir targets passes runtime/host runtime compiler/onnx compiler cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/CMakeLists.txt)
    add_subdirectory(${layer})
  endif()
endforeach()

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
