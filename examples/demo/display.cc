#include "examples/demo/display.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace demo {
namespace {

constexpr const char* kColumns = "  %-13s %8s %9s %7s %11s  %s%s%s\n";
constexpr std::array<const char*, 4> kColourOfHealth = {"\033[2m", "\033[32m", "\033[33m",
                                                        "\033[31m"};
constexpr const char* kNoColour = "\033[0m";

bool OnTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
}

std::string Cell(std::optional<uint64_t> number) { return number ? WithCommas(*number) : "-"; }

}  // namespace

std::string WithCommas(uint64_t number) {
  std::string text = std::to_string(number);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

Display::Display()
    : terminal_(OnTerminal()), colour_(terminal_ && std::getenv("NO_COLOR") == nullptr) {
  // Each table is written at once, so that it never flickers.
  std::setvbuf(stdout, nullptr, _IOFBF, BUFSIZ);
}

std::string Display::Eraser() {
  const size_t lines = std::exchange(lines_drawn_, 0);
  if (!terminal_) return lines > 0 ? "\n" : "";
  return lines > 0 ? "\r\033[" + std::to_string(lines) + "A\033[J" : "";
}

void Display::Tell(double seconds, const std::string& event) {
  std::printf("%s%5.1f s  %s\n", Eraser().c_str(), seconds, event.c_str());
}

void Display::Draw(double seconds, const std::vector<Row>& rows, bool last) {
  std::string states;
  for (const Row& row : rows) states += row.state;
  if (!terminal_ && !last && states == printed_states_ && seconds < printed_at_ + 1) return;
  printed_states_ = states;
  printed_at_ = seconds;

  std::array<char, 16> clock{};
  std::snprintf(clock.data(), clock.size(), "at %.1f s", seconds);
  std::printf("%s\n", terminal_ ? Eraser().c_str() : "");
  std::printf(kColumns, clock.data(), "pid", "entities", "commit", "bytes/s", "", "state", "");
  for (const Row& row : rows) {
    std::printf(kColumns, row.name.c_str(), row.pid ? std::to_string(*row.pid).c_str() : "-",
                Cell(row.entities).c_str(), Cell(row.commit).c_str(),
                Cell(row.bytes_per_second).c_str(),
                colour_ ? kColourOfHealth[static_cast<size_t>(row.health)] : "", row.state.c_str(),
                colour_ ? kNoColour : "");
  }
  lines_drawn_ = rows.size() + 2;
  std::fflush(stdout);
}

}  // namespace demo
