#include "tests/simulation/programs/tenants.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tests/simulation/programs/model.h"

namespace mirrorbus::sim {
namespace {

constexpr Duration kBetweenCommits = std::chrono::milliseconds(200);

void CommitTheTime(Publisher& publisher, Time now) {
  const uint64_t tick = now.time_since_epoch() / std::chrono::milliseconds(1);
  Require(publisher.Collection<Unit>().Put({.name = "time", .note = std::to_string(tick)}).ok() &&
              publisher.Commit(tick).ok(),
          "a live publisher can commit");
}

}  // namespace

Contender::Contender(Net& net, const std::string& topic, const PublishOptions& options)
    : Process(net, true), publisher_(bus_.Publish<Unit>(topic, options).value()) {}

void Contender::Step(bool writing) {
  Poll();
  has_stood_by_ |= publisher_.state() == PublisherState::kStandby;
  if (!live()) return;
  if (publisher_.unacked_commits() == 0 && std::exchange(awaits_answer_, false)) {
    served_at_ = net_.now();
    acked_ = committed_;
  }
  if (!writing || awaits_answer_ || net_.now() < next_commit_) return;
  next_commit_ = net_.now() + kBetweenCommits;
  CommitTheTime(publisher_, net_.now());
  committed_ = awaits_answer_ = true;
}

BackEnd::BackEnd(Net& net, const std::string& prefix, bool durable)
    : Process(net, true), service_(bus_.Serve(prefix).value()) {
  service_->OnDemand([this, durable](const std::string& topic, bool wanted) {
    if (wanted) {
      documents_.emplace(topic, bus_.Publish<Unit>(topic, {.durable = durable}).value());
    } else if (auto document = documents_.extract(topic)) {
      document.mapped().publisher.Close().IgnoreError();
    }
  });
}

void BackEnd::Step() {
  Poll();
  Require(service_->status().ok(), "a service never fails");
  for (auto& [topic, document] : documents_) {
    const bool live = document.publisher.state() == PublisherState::kLive;
    if (!std::exchange(document.committed, live) && live)
      CommitTheTime(document.publisher, net_.now());
  }
}

void BackEnd::Stop() {
  service_.reset();
  for (auto& [topic, document] : documents_) document.publisher.Close().IgnoreError();
  Kill(/*closed=*/true);
}

std::optional<uint64_t> BackEnd::TickOf(const std::string& topic) const {
  const auto found = documents_.find(topic);
  if (found == documents_.end() || !found->second.committed) return std::nullopt;
  const Publisher& publisher = found->second.publisher;
  if (publisher.unacked_commits() != 0) return std::nullopt;
  return publisher.last_commit().tick;
}

std::string BackEnd::Describe() const {
  std::string text;
  for (const auto& [topic, document] : documents_) {
    absl::StrAppend(&text, " ", topic, " is in state ",
                    static_cast<int>(document.publisher.state()), " ",
                    document.publisher.status().ToString());
  }
  return text;
}

void Reader::Open(const std::string& topic) {
  mirrors_.emplace(topic, bus_.Subscribe<Unit>(topic).value());
}

bool Reader::Shows(const std::string& topic, std::optional<uint64_t> tick) const {
  const Mirror& mirror = mirrors_.at(topic);
  return mirror.state() == MirrorState::kVerified && mirror.last_commit().tick == tick;
}

std::optional<bool> Reader::ListsPublisherOf(const std::string& topic) const {
  const std::vector<TopicInfo> topics = directory_.topics();
  const auto found = std::ranges::find(topics, topic, &TopicInfo::name);
  return found == topics.end() ? std::nullopt : std::optional(found->has_publisher);
}

Clicker::Clicker(Net& net, const std::string& topic)
    : Process(net, true), mirror_(bus_.Subscribe<>(topic, {.maps = true}).value()) {}

void Clicker::Step() {
  Poll();
  if (mirror_.state() == MirrorState::kFailed)
    throw std::runtime_error("a client never fails; but " + mirror_.status().ToString());
}

void Clicker::Click() {
  const auto count = [this](const Outcome& outcome) {
    confirmed_ += outcome.fate == Fate::kConfirmed ? 1 : 0;
  };
  Require(mirror_.Map("map")->Increment("n", 1, count).ok(), "a client can write");
  ++issued_;
}

bool Clicker::Settled() {
  return mirror_.state() == MirrorState::kVerified && confirmed_ == issued_ &&
         (issued_ == 0 || mirror_.Map("map")->Get("n") == MapValue(issued_));
}

}  // namespace mirrorbus::sim
