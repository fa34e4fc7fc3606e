kiln_layer(targets kiln_support)
target_link_libraries(kiln_targets PRIVATE PkgConfig::xxhash m)
kiln_compiler_part(targets target_xml.c PkgConfig::xml)

# Each chips/NAME.xml becomes a string in the table that shipped.h declares.
file(GLOB chips CONFIGURE_DEPENDS chips/*.xml)
kiln_file_rows(rows NAME_WLE ${chips})
configure_file(shipped.c.in shipped.c @ONLY)
target_sources(kiln_targets PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shipped.c)
