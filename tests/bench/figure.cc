#include "tests/bench/figure.h"

#include <algorithm>
#include <array>

#include "examples/common/processes.h"
#include "tests/support/wait.h"

namespace mirrorbus::bench {
namespace {

std::map<std::string_view, const Figure*>& Registry() {
  static std::map<std::string_view, const Figure*> figures;
  return figures;
}

}  // namespace

Figure::Figure(std::string_view name, Target target, Measure measure)
    : target(target), measure(measure) {
  Registry().emplace(name, this);
}

const std::map<std::string_view, const Figure*>& Figure::All() { return Registry(); }

Result InOwnProcess(const std::function<Result()>& measure) {
  struct PlainResult {
    double value;
    std::array<char, 8192> detail;
  };
  const examples::Shared<PlainResult> shared;
  examples::Process process([&] {
    const Result result = measure();
    shared->value = result.value;
    result.detail.copy(shared->detail.data(), shared->detail.size() - 1);
  });
  if (!test::WaitFor([&] { return process.Ended(); }, std::chrono::hours(1)) || process.Failed())
    throw std::runtime_error("its process failed");
  return {shared->value, shared->detail.data()};
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

std::vector<double> Medians(int rounds, const std::vector<std::function<double()>>& measurements) {
  std::vector<std::vector<double>> samples(measurements.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < measurements.size(); ++i) samples[i].push_back(measurements[i]());
  }
  std::vector<double> medians(samples.size());
  std::ranges::transform(samples, medians.begin(), Median);
  return medians;
}

}  // namespace mirrorbus::bench
