# A program of its own, because it replaces the C library's getaddrinfo.
file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
mirrorbus_test(
  mirrorbus_network_tests
  SOURCES mock_resolver.cc ${tests}
  LIBRARIES mirrorbus_test_items mirrorbus_test_support mirrorbus_wire ${CMAKE_DL_LIBS})
if(MIRRORBUS_EXAMPLES)
  target_sources(mirrorbus_network_tests PRIVATE voxel_bots.cc)
  target_link_libraries(mirrorbus_network_tests PRIVATE voxel_game)
endif()
