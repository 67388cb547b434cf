find_package(nlohmann_json REQUIRED)

# Running the program from a test.
add_library(mirrorbus_test_program STATIC program.cc)
target_link_libraries(mirrorbus_test_program PUBLIC mirrorbus_test_support GTest::gtest
                                                    nlohmann_json::nlohmann_json)
target_compile_options(mirrorbus_test_program PRIVATE -O0)
target_compile_definitions(mirrorbus_test_program
                           PUBLIC MIRRORBUS_PROGRAM="$<TARGET_FILE:mirrorbus_cli>")

mirrorbus_test(
  cli_test
  SOURCES backup_test.cc codec_test.cc commands_test.cc connecting_test.cc corpus_test.cc events_test.cc
          gap_test.cc map_test.cc pub_test.cc
          schema_commands_test.cc state_folder_test.cc storage_test.cc view_test.cc
  LIBRARIES mirrorbus::mirrorbus mirrorbus_generator mirrorbus_json mirrorbus_test_program cppzmq
            flatbuffers::flatbuffers_shared)
mirrorbus_generate(cli_test SCHEMAS ../simulation/world.fbs)
add_dependencies(cli_test mirrorbus_cli)
target_compile_definitions(
  cli_test PRIVATE FLATC_PROGRAM="$<TARGET_FILE:flatbuffers::flatc>"
                   MIRRORBUS_CORPUS="${PROJECT_SOURCE_DIR}/../shared/corpus")
