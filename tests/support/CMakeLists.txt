# Processes, ports and a faulty network, for tests and benchmarks. It needs no GoogleTest.
add_library(mirrorbus_test_support STATIC child_process.cc loopback.cc scratch_folder.cc tcp_proxy.cc)
target_link_libraries(mirrorbus_test_support PUBLIC Threads::Threads)
