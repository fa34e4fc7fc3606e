# The kernels are built in as text, which the device's driver compiles. OpenCL itself is loaded as
# the program runs.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels})
file(READ ${kernels} text HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" text "${text}")
file(WRITE ${PROJECT_BINARY_DIR}/source.c "const char program_source[] = \"${text}\";\n")
set(device_sources device_opencl.c opencl.c ${PROJECT_BINARY_DIR}/source.c)
set(device_library ${CMAKE_DL_LIBS})
