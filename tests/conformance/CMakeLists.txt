find_package(nlohmann_json 3.9 REQUIRED)

# Scripts are in the lines of `mirrorbus pub`.
set(cli ${PROJECT_SOURCE_DIR}/bindings/cli)
mirrorbus_test(
  conformance_test
  SOURCES arguments_test.cc conformance_test.cc producer.cc receiver.cc ${cli}/lines/backup.cc
          ${cli}/lines/line_applier.cc
  LIBRARIES mirrorbus::mirrorbus mirrorbus_generator mirrorbus_json mirrorbus_wire
            absl::flat_hash_map nlohmann_json::nlohmann_json)
target_compile_definitions(conformance_test PRIVATE CONFORMANCE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
