# Values in their stored form: what generated code calls, with no store behind it.
file(GLOB value_sources CONFIGURE_DEPENDS values/*.cc)
add_library(mirrorbus_values STATIC ${value_sources})
target_include_directories(mirrorbus_values PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(mirrorbus_values PUBLIC cxx_std_20)
target_link_libraries(mirrorbus_values PUBLIC absl::status absl::statusor mirrorbus_descriptor)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM sources ${value_sources})
add_library(mirrorbus STATIC ${sources})
add_library(mirrorbus::mirrorbus ALIAS mirrorbus)
target_include_directories(mirrorbus SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(mirrorbus PUBLIC mirrorbus_values
                      PRIVATE $<BUILD_INTERFACE:mirrorbus_wire> absl::flat_hash_map absl::flat_hash_set
                              absl::fixed_array absl::function_ref absl::inlined_vector absl::strings cppzmq PkgConfig::mirrorbus_libraries Threads::Threads)
find_package(nlohmann_json 3.9 REQUIRED)
target_link_libraries(mirrorbus PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_source_files_properties(writes/packed_value.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
mirrorbus_generate(mirrorbus SCHEMAS ${PROJECT_SOURCE_DIR}/schemas/builtin.fbs)
