find_package(SQLite3 REQUIRED)

add_executable(mirrorbus_test_broker broker_main.cc)
target_link_libraries(mirrorbus_test_broker PRIVATE mirrorbus::broker)
target_compile_options(mirrorbus_test_broker PRIVATE -O0)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
mirrorbus_test(
  storage_test
  SOURCES member.cc rig.cc shop.cc ${sources}
  LIBRARIES mirrorbus::broker mirrorbus_generator mirrorbus_test_postgres mirrorbus_wire GTest::gmock
            SQLite::SQLite3)
mirrorbus_generate(storage_test SCHEMAS shop.fbs)
add_dependencies(storage_test mirrorbus_test_broker)
target_compile_definitions(
  storage_test PRIVATE MIRRORBUS_TEST_BROKER="$<TARGET_FILE:mirrorbus_test_broker>"
                       MIRRORBUS_STORED_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
