mirrorbus_test(
  operator_test
  SOURCES config_test.cc fixture.cc keys_test.cc limits_test.cc listening_test.cc policy_test.cc
          rights_test.cc
  LIBRARIES mirrorbus::broker mirrorbus_test_program cppzmq)
add_dependencies(operator_test mirrorbus_cli)
target_compile_definitions(
  operator_test
  PRIVATE SHIPPED_CONFIG="${PROJECT_SOURCE_DIR}/bindings/package/debian/root/etc/mirrorbus/broker.toml")
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_compile_definitions(operator_test PRIVATE SANITIZED)
endif()
