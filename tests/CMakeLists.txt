# Each unit/LAYER/test_NAME.c is a Check program that links kiln_LAYER. The other C files of a
# directory are helpers for its tests.

add_library(kiln_testing STATIC unit/testing.c)
target_link_libraries(kiln_testing PUBLIC kiln_support PkgConfig::check)
target_compile_definitions(kiln_testing PUBLIC KILN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(layer support ir targets passes host runtime onnx compiler)
  file(GLOB tests CONFIGURE_DEPENDS unit/${layer}/test_*.c)
  file(GLOB helpers CONFIGURE_DEPENDS unit/${layer}/*.c)
  list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
  set(libraries kiln_${layer} kiln_testing)
  if(helpers)
    add_library(${layer}_helpers STATIC ${helpers})
    target_link_libraries(${layer}_helpers PUBLIC ${libraries})
    set(libraries ${layer}_helpers)
  endif()
  foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${layer}_${name} ${source})
    target_link_libraries(${layer}_${name} PRIVATE ${libraries})
    add_test(NAME ${layer}_${name} COMMAND ${layer}_${name})
  endforeach()
endforeach()
