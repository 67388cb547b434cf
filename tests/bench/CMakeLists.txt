file(GLOB sources CONFIGURE_DEPENDS *.cc crowd/*.cc durable/*.cc figures/*.cc systems/*.cc)
add_executable(mirrorbus_bench ${sources})
set_target_properties(mirrorbus_bench PROPERTIES OUTPUT_NAME mirrorbus-bench)
# In a larger unit the compiler inlines less, which would slow the peers.
file(GLOB systems systems/*.cc)
set_source_files_properties(${systems} crowd/raw.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
mirrorbus_generate(mirrorbus_bench SCHEMAS swarm.fbs voxel.fbs)
set(flatbuffers_library flatbuffers::flatbuffers) # For its headers.
mirrorbus_flatc(mirrorbus_hand_rolled hand_rolled)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
target_link_libraries(
  mirrorbus_bench PRIVATE mirrorbus::mirrorbus mirrorbus::broker mirrorbus_hand_rolled
                          mirrorbus_test_support absl::flat_hash_map absl::str_format cppzmq PkgConfig::hiredis)

# A debug build measures nothing, so it builds this only on request.
if(CMAKE_BUILD_TYPE STREQUAL "Debug")
  set_target_properties(mirrorbus_bench PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
