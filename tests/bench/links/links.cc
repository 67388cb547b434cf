// Joining and staying fresh through a narrow, long link between a broker and a subscriber. The
// figure is the worst of all the measurements over its limit.
#include "tests/bench/links/links.h"

#include <algorithm>
#include <future>
#include <vector>

#include "tests/bench/figure.h"
#include "tests/bench/links/served_swarm.h"
#include "tests/support/tcp_proxy.h"

namespace mirrorbus::bench {
namespace {

constexpr double kMostJoinBytes = 1.2;  // Of the state's.
constexpr double kMostJoinTime = 1.3;   // Of the state's time on the link, plus:
constexpr int kJoinRoundTrips = 8;
constexpr double kMostAgeFrames = 3;  // Plus a round trip.
constexpr double kLeastLinkUse = 0.7;
constexpr double kLeastOverload = 1.5;
// A join is given up at this multiple of its limit.
constexpr double kJoinPatience = 3;

// Some columns of a link's row.
struct Columns {
  // Adds a measurement, and marks it if `over_limit` is above 1.
  void Add(const std::string& cell, double over_limit) {
    absl::StrAppendFormat(&text, "%s%s", cell, over_limit > 1 ? " !" : "  ");
    worst = std::max(worst, over_limit);
  }

  std::string text;
  double worst = 0;
};

struct ProxiedLink : test::TcpProxy {
  ProxiedLink(const ServedSwarm& served, const LinkWidth& width,
              std::chrono::milliseconds round_trip)
      : TcpProxy(served.endpoint()) {
    Throttle(width.bytes_per_second());
    Delay(round_trip);
  }
};

Columns JoinColumns(const ServedSwarm& served, const LinkWidth& width,
                    std::chrono::milliseconds round_trip) {
  const ProxiedLink link(served, width, round_trip);
  const double limit = kMostJoinTime * served.state_bytes() / width.bytes_per_second() +
                       kJoinRoundTrips * Seconds(round_trip);
  const auto patience =
      std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(kJoinPatience * limit));
  double bytes = 0;
  const ServedSwarm::Join join = served.MeasureJoin(link.endpoint(), patience, [&] {
    bytes = (link.bytes_to_clients() + link.bytes_to_server()) / served.state_bytes();
  });
  Columns columns{absl::StrFormat("%9.0f", served.state_bytes() / 1000)};
  columns.Add(absl::StrFormat("%11.3f", bytes), bytes / kMostJoinBytes);
  columns.Add(absl::StrFormat("%s%5.2f /%6.2f", join.finished ? " " : ">", join.seconds, limit),
              join.seconds / limit);
  return columns;
}

Columns FreshnessColumns(const ServedSwarm& served, const LinkWidth& width,
                         std::chrono::milliseconds round_trip, Clock::duration window) {
  const double frame_seconds = served.frame_bytes() / width.bytes_per_second();
  if (frame_seconds * kServedTicksPerSecond < kLeastOverload)
    throw std::runtime_error("the stream does not overload " + LinkName(width, round_trip));
  const ProxiedLink link(served, width, round_trip);
  const ServedSwarm::Freshness seen = served.MeasureFreshness(
      link.endpoint(), {.warm_up = std::chrono::seconds(3) + 4 * round_trip,
                        .window = window,
                        .bytes = [&link] { return link.bytes_to_clients(); }});
  const double limit = Seconds(round_trip) + kMostAgeFrames * frame_seconds;
  const double use = seen.bytes_per_second / width.bytes_per_second();
  Columns columns{absl::StrFormat("%10.0f%10.1f", 1000 * frame_seconds, seen.frames_per_second)};
  columns.Add(absl::StrFormat("%8.0f /%6.0f", 1000 * seen.median_age_seconds, 1000 * limit),
              seen.median_age_seconds / limit);
  columns.Add(absl::StrFormat("%5.0f%%", 100 * use), kLeastLinkUse / std::max(use, 0.01));
  return columns;
}

template <class Measure>
std::vector<Columns> ForEachRoundTrip(const LinkWidth& width, Measure measure) {
  std::vector<std::future<Columns>> runs;
  runs.reserve(kLinkRoundTrips.size());
  for (const std::chrono::milliseconds round_trip : kLinkRoundTrips) {
    runs.push_back(
        std::async(width.wide() ? std::launch::deferred : std::launch::async, measure, round_trip));
  }
  std::vector<Columns> rows(runs.size());
  std::ranges::transform(runs, rows.begin(), [](std::future<Columns>& run) { return run.get(); });
  return rows;
}

std::vector<Columns> RowsOf(const LinkWidth& width, Clock::duration window) {
  std::vector<Columns> rows;
  {
    const ServedSwarm still(width.joined_entities);
    rows = ForEachRoundTrip(width, [&](std::chrono::milliseconds round_trip) {
      return JoinColumns(still, width, round_trip);
    });
  }
  ServedSwarm moving(width.moving_entities);
  moving.StartTicking();
  const std::vector<Columns> fresh =
      ForEachRoundTrip(width, [&](std::chrono::milliseconds round_trip) {
        return FreshnessColumns(moving, width, round_trip, window);
      });
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = {LinkName(width, kLinkRoundTrips[i]) + rows[i].text + fresh[i].text,
               std::max(rows[i].worst, fresh[i].worst)};
  }
  return rows;
}

Result Links(const Effort& effort) {
  // A deferred run starts when it is asked for, by when the narrower ones have ended.
  std::vector<std::future<std::vector<Columns>>> runs;
  runs.reserve(kLinkWidths.size());
  for (const LinkWidth& width : kLinkWidths) {
    runs.push_back(std::async(width.wide() ? std::launch::deferred : std::launch::async, RowsOf,
                              width, 5 * effort.duration));
  }
  Result result{0,
                "the worst measurement over its limit; ! marks a miss\n"
                "  Link              State kB  Bytes/state  Join s / limit  Frame ms  Frames/s  "
                "Age ms / limit    Use"};
  for (auto& run : runs) {
    for (const Columns& row : run.get()) {
      result.value = std::max(result.value, row.worst);
      result.detail += "\n  " + row.text;
    }
  }
  return result;
}

const Figure kLinks("links", {Target::kAtMost, 1}, [](const Effort& effort) {
  return InOwnProcess([&] { return Links(effort); });
});

}  // namespace
}  // namespace mirrorbus::bench
