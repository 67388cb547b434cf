find_package(nlohmann_json 3.9 REQUIRED)
find_package(tomlplusplus 3 REQUIRED)

# Entities as JSON, for types that are known only at run time.
file(GLOB json_sources CONFIGURE_DEPENDS json/*.cc)
add_library(mirrorbus_json STATIC ${json_sources})
target_link_libraries(
  mirrorbus_json PUBLIC mirrorbus_values absl::function_ref absl::strings
  PRIVATE absl::inlined_vector flatbuffers::flatbuffers_shared nlohmann_json::nlohmann_json)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM sources ${json_sources})
add_executable(mirrorbus_cli ${sources})
set_target_properties(mirrorbus_cli PROPERTIES OUTPUT_NAME mirrorbus)
target_link_libraries(
  mirrorbus_cli PRIVATE mirrorbus::broker mirrorbus_generator mirrorbus_json mirrorbus_http
                        absl::flat_hash_map absl::str_format CLI11::CLI11 tomlplusplus::tomlplusplus)
# Nothing in these is hot, and optimising CLI11 takes longer than the rest of the program.
set_source_files_properties(
  commands/config.cc main.cc
  PROPERTIES COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS MIRRORBUS_VERSION="${PROJECT_VERSION}")
