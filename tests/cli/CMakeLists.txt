find_package(nlohmann_json REQUIRED)

mirrorbus_test(
  cli_test
  SOURCES codec_test.cc commands_test.cc corpus_test.cc gap_test.cc program.cc pub_test.cc
          schema_commands_test.cc view_test.cc
  LIBRARIES mirrorbus::mirrorbus mirrorbus_generator mirrorbus_json mirrorbus_test_support cppzmq
            flatbuffers::flatbuffers_shared nlohmann_json::nlohmann_json)
add_dependencies(cli_test mirrorbus_cli)
target_compile_definitions(
  cli_test PRIVATE MIRRORBUS_PROGRAM="$<TARGET_FILE:mirrorbus_cli>"
                   FLATC_PROGRAM="$<TARGET_FILE:flatbuffers::flatc>"
                   MIRRORBUS_CORPUS="${PROJECT_SOURCE_DIR}/../shared/corpus")
