kiln_layer(compiler kiln_onnx kiln_passes kiln_runtime PkgConfig::jansson)
file(GLOB backends CONFIGURE_DEPENDS systolic/*.c simt/*.c wafer/*.c)
target_sources(kiln_compiler PRIVATE ${backends})
kiln_shared_library(kiln runtime compiler)

add_executable(tile_search EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/benchmarks/tile_search.c)
target_link_libraries(tile_search PRIVATE kiln_compiler)
