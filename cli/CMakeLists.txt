file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(kiln ${sources})
target_link_libraries(kiln PRIVATE kiln_compiler PkgConfig::jansson PkgConfig::zlib PkgConfig::xxhash
                      ${CMAKE_DL_LIBS})
set_target_properties(kiln PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
file(RELATIVE_PATH modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/kiln)
set_source_files_properties(job.c PROPERTIES COMPILE_DEFINITIONS KILN_MODULES_FROM_COMMAND="${modules}")

# The command writes these from the tables of its options.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET kiln POST_BUILD COMMAND kiln --man-page > kiln.1
                     COMMAND kiln --completion > kiln.bash)
endif()

if(mpi_FOUND)
  add_library(kiln_mpi MODULE mpi/module.c)
  target_link_libraries(kiln_mpi PRIVATE PkgConfig::mpi)
  set_target_properties(kiln_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        C_VISIBILITY_PRESET default)
  add_dependencies(kiln kiln_mpi)
endif()

# add_module(NAME) appends pages/NAME to `script`, after the modules that it imports. A page that is
# one file cannot import, so the modules come to share a scope, and their names must differ.
function(add_module name)
  if(name IN_LIST modules)
    return()
  endif()
  list(APPEND modules ${name})
  kiln_read(text pages/${name})
  string(REGEX MATCHALL "from '\\./[a-z_]+\\.js'" imports "${text}")
  foreach(import ${imports})
    string(REGEX MATCH "[a-z_]+\\.js" import ${import})
    add_module(${import})
  endforeach()
  string(REGEX REPLACE "\nimport [^;]*;" "" text "${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  set(script "${script}\n${text}" PARENT_SCOPE)
  set(modules ${modules} PARENT_SCOPE)
endfunction()

# inline_part(OUT TEXT) sets OUT to the initialiser of a PagePart.
function(inline_part out text)
  kiln_c_string(literal "${text}")
  string(SHA256 hash "${text}")
  string(REGEX REPLACE "(..)" "0x\\1," hash ${hash})
  set(${out} "{${literal}, {${hash}}}" PARENT_SCOPE)
endfunction()

kiln_read(html pages/page.html)
kiln_c_string(html "${html}")
kiln_read(style pages/page.css)
inline_part(style "${style}")
foreach(page profile sweep)
  set(modules "")
  set(script "")
  add_module(${page}.js)
  inline_part(${page} "${script}")
endforeach()
configure_file(page_parts.c.in page_parts.c @ONLY)
target_sources(kiln PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_parts.c)
