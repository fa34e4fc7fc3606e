kiln_layer(passes kiln_ir kiln_targets)

file(GLOB families CONFIGURE_DEPENDS systolic/*.c simt/*.c wafer/*.c)
target_sources(kiln_passes PRIVATE ${families})
