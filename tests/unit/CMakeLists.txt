mirrorbus_test(protocol_test
  SOURCES algebra_test.cc frame_test.cc grid_test.cc
          handle_test.cc link_test.cc notes_test.cc replica_test.cc sections_test.cc
  LIBRARIES simulator rapidcheck rapidcheck_gtest)

add_subdirectory(schema)
