# Each rule's own test, at the path that the rule has under brokers/. None uses a socket.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/tests/brokers/http/")
mirrorbus_test(brokers_test SOURCES ${sources} LIBRARIES simulator rapidcheck rapidcheck_gtest)

if(MIRRORBUS_HTTP)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS http/*.cc)
  mirrorbus_test(http_test SOURCES ${sources} LIBRARIES mirrorbus_http)
endif()
