# Each unit/LAYER/test_NAME.c is a Check program that links kiln_LAYER. The other C files of a
# directory are helpers for its tests.

add_library(kiln_testing STATIC unit/testing.c)
target_link_libraries(kiln_testing PUBLIC kiln_support PkgConfig::check)
target_compile_definitions(kiln_testing PUBLIC KILN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The public API is spread over the runtime and the compiler, which links it.
add_library(kiln_api ALIAS kiln_compiler)

foreach(layer support ir targets passes host runtime onnx compiler api)
  file(GLOB tests CONFIGURE_DEPENDS unit/${layer}/test_*.c)
  file(GLOB helpers CONFIGURE_DEPENDS unit/${layer}/*.c)
  list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
  set(libraries kiln_${layer} kiln_testing)
  if(helpers)
    add_library(${layer}_helpers STATIC ${helpers})
    target_link_libraries(${layer}_helpers PUBLIC ${libraries})
    set(libraries ${layer}_helpers)
  endif()
  foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${layer}_${name} ${source})
    target_link_libraries(${layer}_${name} PRIVATE ${libraries})
    add_test(NAME ${layer}_${name} COMMAND ${layer}_${name})
  endforeach()
endforeach()

target_link_libraries(targets_test_target_xsd PRIVATE PkgConfig::xml)

foreach(name malloc calloc realloc aligned_alloc memory_reserve arena_alloc arena_copy arena_string
        arena_grow)
  target_link_options(api_test_allocation PRIVATE LINKER:--wrap=${name})
endforeach()

# Its threads spin as they wait for each other, so sharing processors makes it several times slower.
set_tests_properties(host_test_operations PROPERTIES PROCESSORS 2)

# The manual's test runs these benchmarks.
add_custom_target(benchmarks ALL)
add_dependencies(benchmarks host_kernels tile_search)

# The example sees the public header and nothing else. Its classes must be those of labels.txt.
add_executable(classify ${PROJECT_SOURCE_DIR}/examples/api/classify.c)
set_target_properties(classify PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(classify PRIVATE kiln::kiln)
add_test(NAME example_classify COMMAND classify model.onnx images.npy
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/examples/fashion-mnist)
set_tests_properties(example_classify PROPERTIES
                     PASS_REGULAR_EXPRESSION "^classes: 9 2 1 1 6 1 4 6\nsimulated: [1-9][^\n]*\n$")

# This one needs only the runtime. python/test_generate.py runs it.
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
add_executable(generate ${PROJECT_SOURCE_DIR}/examples/api/generate.c
                        ${PROJECT_SOURCE_DIR}/examples/api/tokenizer.c)
set_target_properties(generate PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(generate PRIVATE kiln::runtime PkgConfig::jansson PkgConfig::pcre2)

# A locale with a decimal comma, made here because few machines have one installed.
set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
if(NOT EXISTS ${locales}/de_DE/LC_NUMERIC)
  file(MAKE_DIRECTORY ${locales})
  execute_process(COMMAND localedef -i de_DE -f ISO-8859-1 ${locales}/de_DE
                  OUTPUT_QUIET ERROR_QUIET)
endif()
target_compile_definitions(api_test_locale PRIVATE KILN_LOCALE_DIR="${locales}")
if(NOT EXISTS ${locales}/de_DE/LC_NUMERIC)
  set_tests_properties(api_test_locale PROPERTIES DISABLED ON)
endif()

# Exports and Python tests build these for themselves. Here they meet our warnings and clang-tidy.
set(kit ${PROJECT_SOURCE_DIR}/runtime/kit)
add_library(kit_checked OBJECT ${kit}/model.c ${kit}/lengths.c ${kit}/npy.c ${kit}/main.c
            python/generate_exported.c python/mock_opencl.c)
target_include_directories(kit_checked PRIVATE ${kit})
find_path(CUDA_HEADERS cuda_runtime_api.h PATHS /usr/local/cuda/include NO_DEFAULT_PATH)
if(CUDA_HEADERS)
  target_sources(kit_checked PRIVATE ${kit}/device_cuda.c)
  target_include_directories(kit_checked SYSTEM PRIVATE ${CUDA_HEADERS})
endif()
