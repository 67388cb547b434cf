// libFuzzer's entry points. It takes libFuzzer's arguments, and adds the target's seeds to the
// first corpus folder, which it makes if need be.
#include <filesystem>
#include <fstream>
#include <string>

#include "tests/fuzz/target.h"

namespace {

const mirrorbus::fuzz::Target kTarget = mirrorbus::fuzz::MIRRORBUS_FUZZ_TARGET();

void WriteSeeds(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  int number = 0;
  for (const mirrorbus::fuzz::Input& seed : kTarget.seeds()) {
    std::ofstream(folder / std::to_string(number++).append(".seed"), std::ios::binary)
        .write(reinterpret_cast<const char*>(seed.data()),
               static_cast<std::streamsize>(seed.size()));
    mirrorbus::fuzz::Promise(kTarget.run(seed), "every seed is accepted");
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const char* word : std::span(*argv + 1, *argc - 1)) {
    if (word[0] == '-') continue;
    if (!std::filesystem::is_regular_file(word)) WriteSeeds(word);
    break;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kTarget.run({data, size});
  return 0;
}
