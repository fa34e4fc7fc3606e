kiln_layer(runtime kiln_host kiln_targets Threads::Threads m)

file(GLOB families CONFIGURE_DEPENDS systolic/*.c simt/*.c simt/timing/*.c wafer/*.c
     wafer/timing/*.c links/*.c)
target_sources(kiln_runtime PRIVATE ${families})

# The kit goes into every export as text. Its OpenCL device serves `run --device` too.
file(GLOB printer CONFIGURE_DEPENDS printer/*.c opencl/*.c)
file(GLOB kit CONFIGURE_DEPENDS kit/*)
kiln_file_rows(rows NAME ${kit})
configure_file(printer/kit.c.in kit.c @ONLY)
target_sources(kiln_runtime PRIVATE ${printer} kit/opencl.c kit/device_opencl.c
               ${CMAKE_CURRENT_BINARY_DIR}/kit.c)
target_link_libraries(kiln_runtime PUBLIC ${CMAKE_DL_LIBS})
kiln_shared_library(kiln-runtime runtime)
