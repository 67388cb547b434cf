#include "brokers/web/inspector/plot.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace mirrorbus::web {
namespace {

struct Extent {
  // In halves, since the difference of two finite doubles can overflow.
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

void Plot::Add(const detail::RowView& row) {
  const uint32_t lot = row.Id().slot * 0x9e3779b1U;  // Spreads any run of slots evenly.
  if (lot > highest_lot_) return;
  const Point point{static_cast<double>(x_.Read(row).value_or(NAN)),
                    static_cast<double>(y_.Read(row).value_or(NAN)), lot};
  if (!std::isfinite(point.x) || !std::isfinite(point.y)) return;
  points_.push_back(point);
  if (points_.size() <= kMaxPoints) return;
  highest_lot_ /= 2;
  std::erase_if(points_, [this](const Point& kept) { return kept.lot > highest_lot_; });
}

std::string Plot::Json() const {
  const Point first = points_.empty() ? Point() : points_.front();
  Extent across{first.x, first.x};
  Extent up{first.y, first.y};
  for (const Point& point : points_) {
    across.Include(point.x);
    up.Include(point.y);
  }
  std::vector<uint16_t> fractions;
  fractions.reserve(2 * points_.size());
  for (const Point& point : points_) {
    fractions.push_back(across.Fraction(point.x));
    fractions.push_back(up.Fraction(point.y));
  }
  return absl::StrFormat(
      R"({"x":{"name":"%s","low":%.17g,"high":%.17g},"y":{"name":"%s","low":%.17g,"high":%.17g},)"
      R"("sampled":%s,"points":"%s"})",
      x_.name, across.low, across.high, y_.name, up.low, up.high,
      highest_lot_ == UINT32_MAX ? "false" : "true",
      absl::Base64Escape(absl::string_view(reinterpret_cast<const char*>(fractions.data()),
                                           sizeof(uint16_t) * fractions.size())));
}

}  // namespace mirrorbus::web
