mirrorbus_test(protocol_test
  SOURCES grid_test.cc handle_test.cc sections_test.cc
  LIBRARIES simulator rapidcheck rapidcheck_gtest)

add_subdirectory(schema)
