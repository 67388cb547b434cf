# A program of its own, because it replaces the C library's getaddrinfo.
file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
mirrorbus_test(
  mirrorbus_network_tests
  SOURCES mock_resolver.cc ${tests}
  LIBRARIES mirrorbus_test_items mirrorbus_test_support mirrorbus_wire ${CMAKE_DL_LIBS})
