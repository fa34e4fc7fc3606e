kiln_layer(runtime kiln_host kiln_targets m)

file(GLOB families CONFIGURE_DEPENDS systolic/*.c simt/*.c simt/timing/*.c wafer/*.c
     wafer/timing/*.c)
target_sources(kiln_runtime PRIVATE ${families})
