mirrorbus_test(
  relay_test
  SOURCES ../process/fixture.cc fan_out_test.cc lazy_test.cc passing_test.cc report_test.cc rights_test.cc
  LIBRARIES mirrorbus_test_items mirrorbus_test_support mirrorbus_wire mirrorbus_report)
target_compile_definitions(relay_test
                           PRIVATE MIRRORBUS_TEST_PEER="$<TARGET_FILE:mirrorbus_test_peer>")
add_dependencies(relay_test mirrorbus_test_peer)
