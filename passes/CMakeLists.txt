kiln_layer(passes kiln_ir kiln_targets)

file(GLOB parts CONFIGURE_DEPENDS systolic/*.c simt/*.c wafer/*.c fixed/*.c partition/*.c)
target_sources(kiln_passes PRIVATE ${parts})
