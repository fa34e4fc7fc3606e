kiln_layer(compiler kiln_onnx kiln_passes kiln_runtime)
file(GLOB backends CONFIGURE_DEPENDS systolic/*.c simt/*.c wafer/*.c)
target_sources(kiln_compiler PRIVATE ${backends})
