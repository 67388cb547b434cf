# Each rule's own test, at the path that the rule has under lib/. None uses a socket.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
mirrorbus_test(lib_test SOURCES ${sources} LIBRARIES simulator rapidcheck rapidcheck_gtest GTest::gmock)
