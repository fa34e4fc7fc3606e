# Builds files into the binary. That happens when CMake configures, so it needs no other tool.

# kiln_c_string(OUT TEXT) sets OUT to a string literal of C.
function(kiln_c_string out text)
  string(HEX "${text}" hex)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  set(${out} "\"${escaped}\"" PARENT_SCOPE)
endfunction()

# kiln_read(OUT PATH) reads a file, and has the build configure again when that changes.
function(kiln_read out path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  get_filename_component(path ${path} ABSOLUTE)
  file(READ ${path} text)
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

# kiln_file_rows(OUT PART PATH...) sets OUT to a row of C for each file, with a name and the
# contents. PART is that of the path which is the name, as get_filename_component takes it.
function(kiln_file_rows out part)
  set(rows "")
  foreach(path ${ARGN})
    get_filename_component(name ${path} ${part})
    kiln_read(text ${path})
    kiln_c_string(text "${text}")
    string(APPEND rows "    {\"${name}\", ${text}},\n")
  endforeach()
  set(${out} "${rows}" PARENT_SCOPE)
endfunction()
