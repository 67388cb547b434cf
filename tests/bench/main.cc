// mirrorbus-bench: measures mirrorbus and its peers in the same run.
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "tests/bench/figure.h"

namespace mirrorbus::bench {
namespace {

constexpr Effort kOnce = {.rounds = 1, .duration = std::chrono::seconds(1)};
constexpr Effort kQuick = {.rounds = 5, .duration = std::chrono::milliseconds(600)};
constexpr Effort kFull = {.rounds = 7, .duration = std::chrono::seconds(2)};

struct Arguments {
  Effort effort = kFull;
  bool json = false;
  std::vector<std::string> names;
};

void PrintUsage(FILE* stream) {
  std::fputs(
      "Usage: mirrorbus-bench [--quick | --once] [--json] [NAME...]\n\n"
      "  --quick  Shorter runs: most figures within 20 s.\n"
      "  --once   One short round, which is enough for a profile but not for a ratio.\n"
      "  --json   Print one JSON object of name to number, and the table on standard error.\n\n"
      "It exits 1 if a run fails or a mirror ends wrong, but not if a target is missed.\n"
      "With no NAME it measures all of:\n",
      stream);
  for (const auto& [name, figure] : Figure::All()) {
    std::fprintf(stream, "  %s\n", std::string(name).c_str());
  }
}

std::string Verdict(const Target& target, double value) {
  if (target.bound == Target::kNone) return "no target";
  return absl::StrFormat("target %s %-6g %s",
                         target.bound == Target::kAtMost ? "<=" : ">=", target.value,
                         target.MetBy(value) ? "met" : "MISSED");
}

int MeasureAll(const Arguments& arguments) {
  FILE* table = arguments.json ? stderr : stdout;
  std::string members;
  int exit_code = 0;
  for (const std::string& name : arguments.names) {
    const Figure& figure = *Figure::All().at(name);
    try {
      const Result result = figure.measure(arguments.effort);
      if (!std::isfinite(result.value)) throw std::runtime_error("no number: " + result.detail);
      absl::FPrintF(table, "%-26s %9.5g  %-23s  %s\n", name, result.value,
                    Verdict(figure.target, result.value), result.detail);
      absl::StrAppendFormat(&members, "%s\"%s\": %g", members.empty() ? "" : ", ", name,
                            result.value);
    } catch (const Skipped& reason) {
      absl::FPrintF(table, "%-26s skipped: %s\n", name, reason.what());
    } catch (const std::exception& error) {
      absl::FPrintF(stderr, "mirrorbus-bench: %s: %s\n", name, error.what());
      exit_code = 1;
    }
    std::fflush(table);
  }
  if (arguments.json) absl::PrintF("{%s}\n", members);
  return exit_code;
}

int Main(const std::vector<std::string>& words) {
  Arguments arguments;
  for (const std::string& word : words) {
    if (word == "--quick") {
      arguments.effort = kQuick;
    } else if (word == "--once") {
      arguments.effort = kOnce;
    } else if (word == "--json") {
      arguments.json = true;
    } else if (word == "--help" || word == "-h") {
      PrintUsage(stdout);
      return 0;
    } else if (Figure::All().contains(word)) {
      arguments.names.push_back(word);
    } else {
      absl::FPrintF(stderr, "mirrorbus-bench: '%s' is neither an option nor a figure\n\n", word);
      PrintUsage(stderr);
      return 2;
    }
  }
  if (arguments.names.empty()) {
    for (const auto& [name, figure] : Figure::All()) arguments.names.emplace_back(name);
  }
  return MeasureAll(arguments);
}

}  // namespace
}  // namespace mirrorbus::bench

int main(int argc, char** argv) { return mirrorbus::bench::Main({argv + 1, argv + argc}); }
