find_package(nlohmann_json 3.9 REQUIRED)

# Scripts are in the lines of `mirrorbus pub`.
set(cli ${PROJECT_SOURCE_DIR}/bindings/cli)
add_library(
  vector_players STATIC producer.cc receiver.cc link/link_player.cc motion/motion_player.cc
  sessions/scripted_client.cc sessions/session_player.cc sessions/session_recorder.cc
  ${cli}/lines/backup.cc ${cli}/lines/line_applier.cc)
mirrorbus_generate(vector_players SCHEMAS scripts/accounts.fbs scripts/motion.fbs)
target_link_libraries(
  vector_players PUBLIC mirrorbus::mirrorbus mirrorbus_generator mirrorbus_json mirrorbus_wire
                        simulated_net absl::flat_hash_map nlohmann_json::nlohmann_json)
target_compile_options(vector_players PRIVATE -O0)

add_executable(record_vector record_vector.cc)
target_link_libraries(record_vector PRIVATE vector_players)

mirrorbus_test(
  conformance_test
  SOURCES arguments_test.cc conformance_test.cc link/link_test.cc motion/motion_test.cc sessions/session_test.cc
  LIBRARIES vector_players)
target_compile_definitions(conformance_test PRIVATE CONFORMANCE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
