kiln_layer(runtime kiln_host kiln_targets Threads::Threads m)

file(GLOB families CONFIGURE_DEPENDS systolic/*.c simt/*.c simt/timing/*.c wafer/*.c
     wafer/timing/*.c links/*.c)
target_sources(kiln_runtime PRIVATE ${families})
