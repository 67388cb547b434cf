# Each rule's own test, at the path that the rule has under brokers/. None uses a socket.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
mirrorbus_test(brokers_test SOURCES ${sources} LIBRARIES simulator rapidcheck rapidcheck_gtest)
