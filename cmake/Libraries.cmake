# The static library of each layer, and the shared ones that are installed.

# kiln_layer(NAME LIBRARY...) makes the static library kiln_NAME from this directory's C files. The
# public functions, in api*.c, are also the objects kiln_NAME_api.
function(kiln_layer name)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
  set(public ${sources})
  list(FILTER public INCLUDE REGEX "^api")
  list(FILTER sources EXCLUDE REGEX "^api")
  add_library(kiln_${name} STATIC ${sources})
  target_link_libraries(kiln_${name} PUBLIC ${ARGN})
  if(public)
    add_library(kiln_${name}_api OBJECT ${public})
    target_sources(kiln_${name} PRIVATE $<TARGET_OBJECTS:kiln_${name}_api>)
    target_link_libraries(kiln_${name}_api PRIVATE ${ARGN})
  endif()
endfunction()

# kiln_compiler_part(LAYER FILE LIBRARY) names a layer's file that the runtime never calls, and the
# library that only it needs.
function(kiln_compiler_part layer file library)
  if(KILN_RUNTIME_ONLY)
    set_source_files_properties(${file} PROPERTIES HEADER_FILE_ONLY ON)
  else()
    target_link_libraries(kiln_${layer} PRIVATE ${library})
  endif()
endfunction()

# kiln_shared_library(FILE_NAME LAYER...) links the layers' public functions, with what those call.
function(kiln_shared_library file_name)
  string(REPLACE "kiln-" "" short_name ${file_name})
  set(target kiln_shared_${short_name})
  add_library(${target} SHARED)
  add_library(kiln::${short_name} ALIAS ${target})
  foreach(layer ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:kiln_${layer}_api>)
    target_link_libraries(${target} PRIVATE kiln_${layer})
  endforeach()
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_options(${target} PRIVATE LINKER:--as-needed
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} EXPORT_NAME ${short_name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} LINKER_LANGUAGE C)
  # A wheel cannot hold symbolic links.
  if(NOT SKBUILD)
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION}
                          SOVERSION ${PROJECT_VERSION_MAJOR})
  endif()
endfunction()
