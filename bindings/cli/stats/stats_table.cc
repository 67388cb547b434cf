#include "bindings/cli/stats/stats_table.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "bindings/cli/io/console.h"

namespace mirrorbus::cli {
namespace {

// In at most six characters.
std::string Brief(double amount) {
  if (amount < 99999.5) return absl::StrFormat("%.0f", amount);
  const char* unit = "kMGTPE";
  for (amount /= 1000; amount >= 999.95 && unit[1] != 0; amount /= 1000) ++unit;
  return absl::StrFormat("%.1f%c", amount, *unit);
}

// In at most six characters.
std::string BriefTime(uint64_t micros) {
  const double seconds = micros / 1e6;
  if (seconds < 0.00995) return absl::StrFormat("%.1fms", seconds * 1000);
  if (seconds < 0.9995) return absl::StrFormat("%.0fms", seconds * 1000);
  if (seconds < 120) return absl::StrFormat("%.1fs", seconds);
  if (seconds < 7200) return absl::StrFormat("%.0fmin", seconds / 60);
  if (seconds < 172800) return absl::StrFormat("%.0fh", seconds / 3600);
  return absl::StrFormat("%.0fd", seconds / 86400);
}

// A link's times and rates are 0 until they have been measured.
std::string RoundTripOf(const fb::LinkReportT& link) {
  return link.round_trip_us != 0 ? BriefTime(link.round_trip_us) : "-";
}
std::string BriefRate(uint64_t rate) { return rate != 0 ? Brief(rate) : "-"; }

struct RankedLine {
  double rank = 0;
  std::string text;
};

// Turns counters into rates if there is an earlier report.
class Tables {
 public:
  Tables(const http::FullReport& report, const http::FullReport* earlier, size_t width)
      : report_(report), narrow_(width < kFullWidth) {
    if (earlier != nullptr) {
      // After a restart, all that the broker has counted is new.
      const bool restarted = earlier->broker.uptime_us > report.broker.uptime_us;
      seconds_ = (report.broker.uptime_us - (restarted ? 0 : earlier->broker.uptime_us)) / 1e6;
      for (const fb::TopicReportT& topic : earlier->topics) {
        if (!restarted) earlier_[topic.name] = &topic;
      }
    }
    for (const fb::TopicReportT& topic : report.topics) AddTopic(topic);
  }

  std::vector<std::string> Lines(size_t max_lines) {
    lines_ = {Summary(), Refusals()};
    AddUpstreams();
    AddTransfers();
    // Topics get at least half of the room.
    const size_t room = max_lines - std::min<size_t>(max_lines, lines_.size() + 4);
    const size_t for_topics =
        std::min(topics_.size(), room - std::min(room / 2, subscribers_.size()));
    AddTable(
        absl::StrFormat(kTopicFormat, "ENTITIES", seconds_ ? "COMMIT/S" : "COMMITS",
                        seconds_ ? "B/S IN" : "B IN", seconds_ ? "B/S OUT" : "B OUT", "SUBS", "LAG",
                        "AGE", Recoveries("CONFL", "REPAIR", "BASE"), "DIVERG", "TOPIC"),
        topics_, for_topics);
    AddTable(
        absl::StrFormat(kSubscriberFormat, "ID", "STATE", "LAG", "WINDOW", "BEHIND", "RTT", "RATE",
                        "B OUT", Recoveries("CONFL", "REPAIR", "BASE"), "DIVERG", "TOPIC (USER)"),
        subscribers_, room - for_topics);
    return std::move(lines_);
  }

 private:
  static constexpr char kTopicFormat[] = "%8s %8s %6s %7s %5s %6s %6s%s %6s  %s";
  static constexpr char kSubscriberFormat[] = "%8s  %-9s %6s %6s %6s %6s %6s %6s%s %6s  %s";
  static constexpr size_t kFullWidth = 110;

  // The columns that a narrow terminal does without.
  std::string Recoveries(const std::string& conflated, const std::string& repairs,
                         const std::string& baselines) const {
    return narrow_ ? "" : absl::StrFormat(" %6s %6s %5s", conflated, repairs, baselines);
  }
  std::string Recoveries(const fb::DeliveryT& sent) const {
    return Recoveries(Brief(sent.conflated), Brief(sent.repairs), Brief(sent.baselines));
  }

  double Amount(uint64_t now, uint64_t before) const {
    if (!seconds_) return now;
    return (now >= before ? now - before : now) / std::max(*seconds_, 1e-3);
  }

  void AddTopic(const fb::TopicReportT& topic) {
    const fb::TopicReportT* before = earlier_[topic.name];
    const fb::DeliveryT& sent = *topic.delivery;
    const double in = Amount(topic.bytes_in, before ? before->bytes_in : 0);
    const double out = Amount(sent.bytes, before ? before->delivery->bytes : 0);
    const std::string name = Printable(topic.name);
    topics_.push_back(
        {in + out,
         absl::StrFormat(kTopicFormat, Brief(topic.entities),
                         Brief(Amount(topic.commits, before ? before->commits : 0)), Brief(in),
                         Brief(out), Brief(topic.subscriber_count), Brief(topic.worst_lag),
                         topic.age_us ? BriefTime(*topic.age_us) : "-", Recoveries(sent),
                         Brief(sent.divergences + topic.divergences), name)});
    for (const auto& row : topic.subscribers) {
      const fb::DeliveryT& got = *row->delivery;
      subscribers_.push_back(
          {static_cast<double>(row->lag),
           absl::StrFormat(
               kSubscriberFormat, absl::StrCat(row->id), http::NameOf(row->state), Brief(row->lag),
               absl::StrCat(row->window_frames, "/", row->max_window_frames),
               BriefTime(row->lag_us), RoundTripOf(*row->link), BriefRate(row->link->send_rate),
               Brief(got.bytes), Recoveries(got), Brief(got.divergences),
               row->user.empty() ? name : absl::StrCat(name, " (", Printable(row->user), ")"))});
    }
  }

  std::string Summary() const {
    const fb::BrokerReportT& broker = report_.broker;
    return absl::StrCat("up: ", absl::FormatDuration(absl::Seconds(broker.uptime_us / 1000000)),
                        "   connections: ", broker.connections, "   topics: ", broker.topics,
                        "   B in: ", Brief(broker.bytes_received),
                        "   B out: ", Brief(broker.bytes_sent));
  }

  void AddUpstreams() {
    for (const auto& upstream : report_.broker.upstreams) {
      const fb::LinkReportT& link = *upstream->link;
      lines_.push_back(absl::StrCat(
          "upstream ", Printable(upstream->endpoint), ": ",
          upstream->connected
              ? absl::StrCat("RTT ", RoundTripOf(link), ", rate ", BriefRate(link.receive_rate),
                             " in, ", BriefRate(link.send_rate), " out")
              : "not connected",
          ", B in: ", Brief(link.bytes_received), ", B out: ", Brief(link.bytes_sent)));
    }
  }

  void AddTransfers() {
    uint64_t dropped = 0;
    uint64_t abandoned = 0;
    for (const fb::TopicReportT& topic : report_.topics) {
      dropped += topic.transfers_dropped;
      abandoned += topic.frames_abandoned;
    }
    if (dropped == 0 && abandoned == 0) return;
    lines_.push_back(
        absl::StrCat("dropped transfers: ", dropped, "   abandoned frames: ", abandoned));
  }

  std::string Refusals() const {
    std::string text;
    for (const auto& tally : report_.broker.refusals) {
      if (tally->count == 0) continue;
      absl::StrAppend(&text, text.empty() ? "" : ", ", tally->count, " ", Printable(tally->name));
    }
    return absl::StrCat("refusals: ", text.empty() ? "none" : text);
  }

  void AddTable(std::string heading, std::vector<RankedLine>& rows, size_t room) {
    if (rows.empty() || room == 0) return;
    if (seconds_) std::ranges::stable_sort(rows, std::greater(), &RankedLine::rank);
    lines_.emplace_back();
    lines_.push_back(std::move(heading));
    const size_t shown = rows.size() <= room ? rows.size() : room - 1;
    for (size_t i = 0; i < shown; ++i) lines_.push_back(std::move(rows[i].text));
    if (shown < rows.size()) lines_.push_back(absl::StrCat("and ", rows.size() - shown, " more"));
  }

  const http::FullReport& report_;
  const bool narrow_;
  std::optional<double> seconds_;
  std::map<std::string_view, const fb::TopicReportT*> earlier_;
  std::vector<RankedLine> topics_;
  std::vector<RankedLine> subscribers_;
  std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> ReportTables(const http::FullReport& report,
                                      const http::FullReport* earlier, size_t max_lines,
                                      size_t width) {
  return Tables(report, earlier, width).Lines(max_lines);
}

}  // namespace mirrorbus::cli
