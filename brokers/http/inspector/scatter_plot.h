// The points of the inspector's plot.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "brokers/http/inspector/number_field.h"
#include "brokers/http/report/json_text.h"

namespace mirrorbus::http {

class ScatterPlot {
 public:
  // Past this many points the plot keeps a sample, chosen by slot so that the same entities stay in
  // it.
  static constexpr size_t kMaxPoints = size_t{1} << 17;

  ScatterPlot(const NumberField& x, const NumberField& y) : x_(x), y_(y) {}

  // Leaves out an entity that lacks either number, or whose number is not finite.
  void Add(const detail::RowView& row);
  // `points` is base64, with two 16-bit fractions of the bounds for each.
  ordered_json ToJson() const;

 private:
  struct PlotPoint {
    double x = 0;
    double y = 0;
    uint32_t rank = 0;  // A hash of the slot. The sample is the points up to `highest_rank_`.
  };

  const NumberField& x_;
  const NumberField& y_;
  std::vector<PlotPoint> points_;
  uint32_t highest_rank_ = UINT32_MAX;
};

}  // namespace mirrorbus::http
