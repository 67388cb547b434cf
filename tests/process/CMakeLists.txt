add_library(mirrorbus_test_items STATIC items.cc)
target_link_libraries(mirrorbus_test_items PUBLIC mirrorbus::mirrorbus mirrorbus::broker)
mirrorbus_generate(mirrorbus_test_items SCHEMAS world.fbs)

add_executable(mirrorbus_test_peer peer_main.cc)
target_link_libraries(mirrorbus_test_peer PRIVATE mirrorbus_test_items)
target_compile_options(mirrorbus_test_peer PRIVATE -O0)

file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
mirrorbus_test(
  mirrorbus_process_tests
  SOURCES fixture.cc ${tests}
  LIBRARIES mirrorbus_test_items mirrorbus_test_support mirrorbus_wire cppzmq)
target_compile_definitions(mirrorbus_process_tests
                           PRIVATE MIRRORBUS_TEST_PEER="$<TARGET_FILE:mirrorbus_test_peer>")
add_dependencies(mirrorbus_process_tests mirrorbus_test_peer)

if(MIRRORBUS_EXAMPLES)
  target_compile_definitions(
    mirrorbus_process_tests
    PRIVATE MIRRORBUS_QUICKSTART_PUBLISHER="$<TARGET_FILE:quickstart_publisher>"
            MIRRORBUS_QUICKSTART_SUBSCRIBER="$<TARGET_FILE:quickstart_subscriber>")
  add_dependencies(mirrorbus_process_tests quickstart_publisher quickstart_subscriber)
endif()
