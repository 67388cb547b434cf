#include "tests/fuzz/script.h"

#include <algorithm>

namespace mirrorbus::fuzz {
namespace {

// A cue is its pause, and then three parts, each after a length of two bytes.
void AppendPart(InputView part, Input& out) {
  Promise(part.size() <= UINT16_MAX, "a seed's messages are small");
  out.push_back(part.size() & 0xff);
  out.push_back(part.size() >> 8);
  out.insert(out.end(), part.begin(), part.end());
}

InputView TakePart(InputView& rest) {
  if (rest.size() < 2) return rest = {};
  const InputView part = rest.subspan(2, std::min<size_t>(rest[0] | rest[1] << 8, rest.size() - 2));
  rest = rest.subspan(2 + part.size());
  return part;
}

}  // namespace

Input WriteScript(const Script& script) {
  Input input;
  for (const auto& [pause, packet] : script) {
    input.push_back(pause);
    AppendPart(Input(packet.route.begin(), packet.route.end()), input);
    AppendPart(packet.envelope, input);
    AppendPart(packet.piece.bytes, input);
  }
  return input;
}

Script ReadScript(InputView input) {
  constexpr size_t kMostCues = 200;
  Script script;
  while (!input.empty() && script.size() < kMostCues) {
    const uint8_t pause = input.front();
    input = input.subspan(1);
    const InputView route = TakePart(input);
    const InputView envelope = TakePart(input);
    // Each part has an allocation of its own, so that a read past its end is caught.
    script.push_back({pause,
                      {{route.begin(), route.end()},
                       {envelope.begin(), envelope.end()},
                       wire::Body::Copy(TakePart(input))}});
  }
  return script;
}

}  // namespace mirrorbus::fuzz
