# Processes, ports and a faulty network, for tests and benchmarks. It needs no GoogleTest.
add_library(mirrorbus_test_support STATIC child_process.cc loopback.cc scratch_folder.cc tcp_proxy.cc)
target_link_libraries(mirrorbus_test_support PUBLIC Threads::Threads)

add_library(mirrorbus_test_postgres STATIC postgres_server.cc)
target_link_libraries(mirrorbus_test_postgres PUBLIC mirrorbus_test_support)
target_compile_options(mirrorbus_test_postgres PRIVATE -O0)
target_compile_definitions(
  mirrorbus_test_postgres
  PRIVATE MIRRORBUS_HAS_CLUSTER=$<BOOL:$<TARGET_PROPERTY:mirrorbus_broker,MIRRORBUS_HAS_CLUSTER>>
          MIRRORBUS_POSTGRES_CACHE="${CMAKE_CURRENT_BINARY_DIR}/postgres")
