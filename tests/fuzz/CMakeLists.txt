if(NOT MIRRORBUS_FUZZ)
  return()
endif()

set(cli ${PROJECT_SOURCE_DIR}/bindings/cli)
add_library(
  fuzz_targets STATIC actor.cc client.cc descriptors.cc frames.cc hub.cc lines.cc scenes.cc script.cc
                      shadow.cc zoo.cc ${cli}/lines/backup.cc ${cli}/lines/line_applier.cc)
set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
mirrorbus_generate(fuzz_targets SCHEMAS ../simulation/bank.fbs)
target_link_libraries(fuzz_targets PUBLIC simulated_net mirrorbus_generator mirrorbus_json
                                          absl::flat_hash_map)
target_compile_definitions(fuzz_targets PRIVATE MIRRORBUS_TESTS="${PROJECT_SOURCE_DIR}/tests")

add_custom_target(fuzzers)
# fuzzer(NAME RUNS): the program, and a test that makes that many runs from its seeds alone.
function(fuzzer name runs)
  string(TOLOWER fuzz_${name} program)
  add_executable(${program} main.cc)
  target_compile_definitions(${program} PRIVATE MIRRORBUS_FUZZ_TARGET=${name}Target)
  target_link_libraries(${program} PRIVATE fuzz_targets)
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${program})
  add_test(NAME Fuzz.${name}
           COMMAND sh -c "rm -rf ${name} && exec \"$0\" $* ${name}" $<TARGET_FILE:${program}>
                   -seed=1 -runs=${runs} -timeout=60 -entropic=0 -print_funcs=0)
  set_tests_properties(Fuzz.${name} PROPERTIES TIMEOUT 600)
endfunction()

fuzzer(Frames 500)
fuzzer(Descriptors 1000)
fuzzer(Hub 200)
fuzzer(Client 200)
fuzzer(Lines 500)
