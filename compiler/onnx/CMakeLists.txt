set(generated ${CMAKE_CURRENT_BINARY_DIR}/onnx.pb-c)
add_custom_command(
  OUTPUT ${generated}.c ${generated}.h
  COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} onnx.proto
  DEPENDS onnx.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

kiln_layer(onnx kiln_ir kiln_targets PkgConfig::protobuf)
target_sources(kiln_onnx PRIVATE ${generated}.c ${generated}.h)
target_include_directories(kiln_onnx PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
