// record_vector SCRIPT: prints the vector that a script gives. Its folder says which kind it is.
#include <iostream>

#include "tests/conformance/link/link_player.h"
#include "tests/conformance/motion/motion_player.h"
#include "tests/conformance/producer.h"
#include "tests/conformance/sessions/session_recorder.h"

namespace mirrorbus::conformance {
namespace {

std::vector<Step> RecordVector(const std::filesystem::path& script) {
  const std::filesystem::path folder = script.parent_path().filename();
  if (folder == "link") return PlayLink(ReadSteps(script));
  if (folder == "motion") return PlayMotion(ReadSteps(script));
  return folder == "sessions" ? RecordSession(ReadSteps(script)) : Produce(script);
}

}  // namespace
}  // namespace mirrorbus::conformance

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: record_vector SCRIPT > VECTOR");
  for (const auto& step : mirrorbus::conformance::RecordVector(std::filesystem::canonical(argv[1])))
    std::cout << step.dump() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
