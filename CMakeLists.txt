cmake_minimum_required(VERSION 3.18)
project(kiln VERSION 1.0.0 LANGUAGES NONE
        DESCRIPTION "Compiles ONNX models for described accelerators, and runs and times the programs")

option(KILN_RUNTIME_ONLY "Build only the runtime library, which needs fewer packages" OFF)
option(KILN_TESTS "Build the tests (needs Check)" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)
set(KILN_SANITIZE "" CACHE STRING "Sanitisers to build with, such as address,undefined")

include(cmake/Dependencies.cmake)
include(GNUInstallDirs)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Results must not depend on the C compiler, so it may fuse no multiply-add by itself.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE KILN_VERSION="${PROJECT_VERSION}")
if(KILN_WERROR)
  add_compile_options(-Werror)
endif()
if(KILN_SANITIZE)
  add_compile_options(-fsanitize=${KILN_SANITIZE} -fno-sanitize-recover=all -g -UNDEBUG)
  add_link_options(-fsanitize=${KILN_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

include(cmake/Embed.cmake)
include(cmake/Libraries.cmake)

set(layers support targets runtime/host runtime)
if(NOT KILN_RUNTIME_ONLY)
  list(APPEND layers ir passes compiler/onnx compiler cli)
endif()
foreach(layer ${layers})
  add_subdirectory(${layer})
endforeach()
include(cmake/Install.cmake)

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
