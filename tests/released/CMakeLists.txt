# What a release promised. None of the files that SHA256SUMS lists may change.
add_test(NAME Released.FilesAreUnchanged COMMAND sha256sum --check --quiet tests/released/SHA256SUMS
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_executable(released_program 0.1/program.cc)
mirrorbus_generate(released_program SCHEMAS 0.1/shop.fbs)
target_link_libraries(released_program PRIVATE mirrorbus::broker)
target_compile_options(released_program PRIVATE -O0)
add_test(NAME Released.Program COMMAND released_program)

set(then ${CMAKE_CURRENT_SOURCE_DIR}/0.1)
set(now ${PROJECT_SOURCE_DIR}/schemas)
add_test(NAME Released.Schema/report COMMAND flatbuffers::flatc --conform ${then}/report.fbs
                                             ${now}/report.fbs)
add_test(NAME Released.Schema/builtin COMMAND mirrorbus_cli check ${then}/builtin.fbs
                                              ${now}/builtin.fbs)

mirrorbus_test(
  stored_test
  SOURCES frames_test.cc stored_test.cc ../operator/fixture.cc
  LIBRARIES mirrorbus::broker mirrorbus_test_postgres mirrorbus_test_program GTest::gmock)
mirrorbus_generate(stored_test SCHEMAS 0.1/stored/boards.fbs)
add_dependencies(stored_test mirrorbus_cli)
target_compile_definitions(stored_test PRIVATE MIRRORBUS_STORED="${then}/stored")
