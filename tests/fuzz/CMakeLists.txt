# With KILN_FUZZ each fuzz_NAME.c links libFuzzer. Otherwise it is a test that replays found/NAME,
# the inputs that once showed a fault.

add_library(fuzz_harness STATIC harness.c)
target_link_libraries(fuzz_harness PUBLIC kiln_compiler)
if(KILN_FUZZ)
  target_link_options(fuzz_harness PUBLIC -fsanitize=fuzzer)
else()
  target_sources(fuzz_harness PRIVATE replay.c)
endif()

file(GLOB sources CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${sources})
  get_filename_component(fuzzer ${source} NAME_WE)
  add_executable(${fuzzer} ${source})
  target_link_libraries(${fuzzer} PRIVATE fuzz_harness)
  string(REPLACE fuzz_ found/ directory ${fuzzer})
  file(GLOB found CONFIGURE_DEPENDS ${directory}/*)
  if(found AND NOT KILN_FUZZ)
    add_test(NAME ${fuzzer} COMMAND ${fuzzer} ${found})
    set_tests_properties(${fuzzer} PROPERTIES TIMEOUT 300)
  endif()
endforeach()
