file(GLOB sources CONFIGURE_DEPENDS *.cc crowd/*.cc durable/*.cc fairness/*.cc figures/*.cc roles/*.cc
                                    servers/*.cc systems/*.cc)
file(GLOB link_sources CONFIGURE_DEPENDS links/*.cc)
add_executable(mirrorbus_bench ${sources} ${link_sources})
set_target_properties(mirrorbus_bench PROPERTIES OUTPUT_NAME mirrorbus-bench)
# In a larger unit the compiler inlines less, which would slow the peers.
file(GLOB systems servers/*.cc systems/*.cc)
set_source_files_properties(${systems} crowd/raw.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# It includes the kernel's tcp.h, which clashes with the C library's.
set_source_files_properties(crowd/tcp_payload.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
mirrorbus_generate(mirrorbus_bench SCHEMAS games.fbs swarm.fbs voxel.fbs)
set(flatbuffers_library flatbuffers::flatbuffers) # For its headers.
mirrorbus_flatc(mirrorbus_hand_rolled hand_rolled)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
target_link_libraries(
  mirrorbus_bench PRIVATE mirrorbus::mirrorbus mirrorbus::broker mirrorbus_hand_rolled
                          mirrorbus_test_postgres mirrorbus_test_support
                          absl::flat_hash_map absl::str_format cppzmq PkgConfig::hiredis)

# Without these, the figure that needs them says so.
pkg_check_modules(nats QUIET IMPORTED_TARGET libnats)
if(nats_FOUND)
  target_link_libraries(mirrorbus_bench PRIVATE PkgConfig::nats)
  set_source_files_properties(servers/nats.cc PROPERTIES COMPILE_DEFINITIONS MIRRORBUS_BENCH_NATS)
endif()
find_program(IDLC idlc)
if(IDLC)
  find_package(CycloneDDS QUIET)
endif()
if(CycloneDDS_FOUND)
  enable_language(C)
  idlc_generate(TARGET mirrorbus_dds_drone FILES servers/dds_drone.idl NO_TYPE_INFO)
  target_link_libraries(mirrorbus_bench PRIVATE mirrorbus_dds_drone CycloneDDS::ddsc)
  set_source_files_properties(servers/dds.cc PROPERTIES COMPILE_DEFINITIONS MIRRORBUS_BENCH_DDS)
endif()

# A debug build measures nothing, so it builds this only on request.
if(CMAKE_BUILD_TYPE STREQUAL "Debug")
  set_target_properties(mirrorbus_bench PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
