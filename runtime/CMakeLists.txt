kiln_layer(runtime kiln_host kiln_targets m)

file(GLOB systolic CONFIGURE_DEPENDS systolic/*.c)
target_sources(kiln_runtime PRIVATE ${systolic})
