mirrorbus_test(
  cluster_test
  SOURCES bad_member_test.cc commands_test.cc failure_test.cc fixture.cc
  LIBRARIES endurance_types mirrorbus_test_postgres mirrorbus_test_program)
add_dependencies(cluster_test mirrorbus_cli)
