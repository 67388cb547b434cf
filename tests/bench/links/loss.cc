// The median age on the overloaded links of `links`, when packets are lost and TCP must send them
// again. The figure is the median of the table, in seconds.
#include <cstdlib>
#include <future>
#include <list>
#include <vector>

#include "tests/bench/figure.h"
#include "tests/bench/links/links.h"
#include "tests/bench/links/packet_link.h"
#include "tests/bench/links/served_swarm.h"
#include "tests/support/loopback.h"

namespace mirrorbus::bench {
namespace {

constexpr std::array kLossChances = {0.01, 0.05};

ServedSwarm::Freshness FreshnessWithLoss(const ServedSwarm& served, uint8_t number,
                                         const LinkWidth& width, Clock::duration round_trip,
                                         double loss, Clock::duration window) {
  PacketLink link(number, test::PortOf(served.endpoint()), width.bytes_per_second(), round_trip);
  return served.MeasureFreshness(link.endpoint(),
                                 {.on_joined = [&] { link.SetLoss(loss); },
                                  .warm_up = std::chrono::seconds(5) + 8 * round_trip,
                                  .window = window,
                                  .bytes = [&] { return link.bytes_to_clients(); }});
}

// Loss holds TCP far below a wide link's rate, so here the wide ones can run side by side too.
void MeasureLossyLinks(bool wide, Clock::duration window, std::vector<double>& ages,
                       std::string& table) {
  std::list<ServedSwarm> swarms;
  std::vector<std::pair<std::string, std::future<ServedSwarm::Freshness>>> runs;
  for (const LinkWidth& width : kLinkWidths) {
    if (width.wide() != wide) continue;
    ServedSwarm& served = swarms.emplace_back(width.moving_entities, "0.0.0.0");
    served.StartTicking();
    for (const std::chrono::milliseconds round_trip : kLinkRoundTrips) {
      for (const double loss : kLossChances) {
        const auto number = static_cast<uint8_t>(ages.size() + runs.size());
        runs.emplace_back(loss == kLossChances[0] ? "\n  " + LinkName(width, round_trip) : "",
                          std::async(std::launch::async, FreshnessWithLoss, std::cref(served),
                                     number, width, round_trip, loss, window));
      }
    }
  }
  for (auto& [row_start, run] : runs) {
    const ServedSwarm::Freshness seen = run.get();
    ages.push_back(seen.median_age_seconds);
    absl::StrAppendFormat(&table, "%s%14.0f%10.2f%8.0f", row_start, 1000 * seen.median_age_seconds,
                          seen.frames_per_second, seen.bytes_per_second * 8 / 1000);
  }
}

Result LinksWithLoss(const Effort& effort) {
  if (std::getenv("MIRRORBUS_BENCH_OWN_NETWORK") == nullptr)
    throw Skipped("it adds network devices, so run it through tests/bench/links_with_loss.sh");
  std::vector<double> ages;
  std::string table =
      "the median of these ages, in seconds\n"
      "  Link               1%: Age ms  Frames/s  kbit/s    5%: Age ms  Frames/s  kbit/s";
  for (const bool wide : {false, true}) MeasureLossyLinks(wide, 20 * effort.duration, ages, table);
  return {Median(ages), table};
}

const Figure kLinksWithLoss("links_with_loss", {Target::kNone}, LinksWithLoss);

}  // namespace
}  // namespace mirrorbus::bench
