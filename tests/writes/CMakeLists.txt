file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
mirrorbus_test(
  mirrorbus_writes_tests
  SOURCES ${tests}
  LIBRARIES mirrorbus::mirrorbus mirrorbus::broker mirrorbus_generator mirrorbus_wire mirrorbus_test_support
            GTest::gmock)
mirrorbus_generate(mirrorbus_writes_tests SCHEMAS ledger.fbs)

if(MIRRORBUS_EXAMPLES)
  add_test(NAME List.Example COMMAND mirrorbus_list)
endif()
