#include "brokers/http/inspector/scatter_plot.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"

namespace mirrorbus::http {
namespace {

struct AxisRange {
  // Values are halved first, since the difference of two finite doubles can overflow.
  uint16_t Fraction(double value) const {
    const double width = high / 2 - low / 2;
    return width > 0 ? std::lround((value / 2 - low / 2) / width * UINT16_MAX) : 0;
  }
  void Include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }

  double low = 0;
  double high = 0;
};

}  // namespace

void ScatterPlot::Add(const detail::RowView& row) {
  const uint32_t rank = row.Id().slot * 0x9e3779b1U;  // Spreads any run of slots evenly.
  if (rank > highest_rank_) return;
  const PlotPoint point{static_cast<double>(x_.Read(row).value_or(NAN)),
                        static_cast<double>(y_.Read(row).value_or(NAN)), rank};
  if (!std::isfinite(point.x) || !std::isfinite(point.y)) return;
  points_.push_back(point);
  if (points_.size() <= kMaxPoints) return;
  highest_rank_ /= 2;
  std::erase_if(points_, [this](const PlotPoint& kept) { return kept.rank > highest_rank_; });
}

ordered_json ScatterPlot::ToJson() const {
  const PlotPoint first = points_.empty() ? PlotPoint() : points_.front();
  AxisRange across{first.x, first.x};
  AxisRange up{first.y, first.y};
  for (const PlotPoint& point : points_) {
    across.Include(point.x);
    up.Include(point.y);
  }
  std::vector<uint16_t> fractions;
  fractions.reserve(2 * points_.size());
  for (const PlotPoint& point : points_) {
    fractions.push_back(across.Fraction(point.x));
    fractions.push_back(up.Fraction(point.y));
  }
  const absl::string_view bytes(reinterpret_cast<const char*>(fractions.data()),
                                sizeof(uint16_t) * fractions.size());
  return {{"x", {{"name", x_.name}, {"low", across.low}, {"high", across.high}}},
          {"y", {{"name", y_.name}, {"low", up.low}, {"high", up.high}}},
          {"sampled", highest_rank_ != UINT32_MAX},
          {"points", absl::Base64Escape(bytes)}};
}

}  // namespace mirrorbus::http
