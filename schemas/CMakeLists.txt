# An interface library through which `#include "STEM_generated.h"` works.
function(mirrorbus_flatc target stem)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.fbs)
  add_custom_command(
    OUTPUT ${folder}/${stem}_generated.h
    COMMAND flatbuffers::flatc --cpp --scoped-enums ${ARGN} -o ${folder} ${source}
    DEPENDS ${source}
    VERBATIM)
  add_custom_target(${target}_header DEPENDS ${folder}/${stem}_generated.h)
  add_library(${target} INTERFACE)
  add_dependencies(${target} ${target}_header)
  target_include_directories(
    ${target} SYSTEM INTERFACE $<BUILD_INTERFACE:${folder}>
    $<BUILD_INTERFACE:$<TARGET_PROPERTY:${flatbuffers_library},INTERFACE_INCLUDE_DIRECTORIES>>)
endfunction()

# Debian's static library is not position-independent.
if(TARGET flatbuffers::flatbuffers_shared)
  set(flatbuffers_library flatbuffers::flatbuffers_shared)
else()
  set(flatbuffers_library flatbuffers::flatbuffers)
endif()

mirrorbus_flatc(mirrorbus_wire wire --gen-object-api --cpp-std c++17)
mirrorbus_flatc(mirrorbus_stored_format_1 stored_format_1 --cpp-std c++17)
mirrorbus_flatc(mirrorbus_report report --gen-object-api --cpp-std c++17)
mirrorbus_flatc(mirrorbus_descriptor_fbs descriptor)

# The type model. It needs FlatBuffers' headers only, not its parser.
file(GLOB descriptor_sources CONFIGURE_DEPENDS descriptor/*.cc)
add_library(mirrorbus_descriptor STATIC ${descriptor_sources})
target_include_directories(mirrorbus_descriptor
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(mirrorbus_descriptor PUBLIC absl::status absl::statusor absl::strings
                      PRIVATE $<BUILD_INTERFACE:mirrorbus_descriptor_fbs>)
# Each operation is rounded by itself, so that every language and processor gives the same codes.
target_compile_options(mirrorbus_descriptor PRIVATE -ffp-contract=off)

# Schema files in, types and C++ out.
file(GLOB_RECURSE generator_sources CONFIGURE_DEPENDS generator/*.cc)
list(FILTER generator_sources EXCLUDE REGEX "/main\\.cc$")
add_library(mirrorbus_generator STATIC ${generator_sources})
target_link_libraries(mirrorbus_generator PUBLIC mirrorbus_descriptor
                      PRIVATE ${flatbuffers_library} absl::str_format)

add_executable(mirrorbus-gen generator/main.cc)
add_executable(mirrorbus::gen ALIAS mirrorbus-gen)
set_target_properties(mirrorbus-gen PROPERTIES EXPORT_NAME gen)
target_link_libraries(mirrorbus-gen PRIVATE mirrorbus_generator CLI11::CLI11)
# These run for milliseconds; optimising them would only slow the build.
target_compile_options(mirrorbus_generator PRIVATE -O0)
target_compile_options(mirrorbus-gen PRIVATE -O0)

include(mirrorbus_generate.cmake)
