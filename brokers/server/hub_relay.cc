// A hub's ties to other brokers: its uplinks, where its topics live, and its lease.
#include "absl/strings/str_cat.h"
#include "brokers/maps/map_hosts.h"
#include "brokers/server/hub.h"

namespace mirrorbus::broker {
namespace {

// Under a flood from one uplink, everything else gets its turn after this many messages.
constexpr int kUplinkMessagesPerRound = 256;
// A relay with no upstream advises its clients to go elsewhere: not for a mere reconnection, and
// not so often that they do nothing but move while the root is down.
constexpr Duration kFirstAdvice = std::chrono::seconds(3);
constexpr Duration kAdviceInterval = std::chrono::seconds(10);

}  // namespace

Uplink& Hub::UplinkTo(const std::string& endpoints) {
  return uplinks_
      .try_emplace(endpoints, endpoints, dial_, now_,
                   [this](const std::string& line) { Log(line); })
      .first->second;
}

void Hub::WakeUplinks() {
  for (auto& [endpoints, uplink] : uplinks_) uplink.Wake();
}

void Hub::RunUplinks() {
  ended_surveys_.clear();
  for (auto it = uplinks_.begin(); it != uplinks_.end();) {
    Uplink& uplink = it->second;
    if (uplink.Deadline() <= now_) {
      for (int count = 0; count < kUplinkMessagesPerRound && uplink.Receive(now_); ++count)
        Settle();
      uplink.Flush(now_);
      Settle();
    }
    const bool spare = &uplink != upstream_ && uplink.unused() &&
                       std::ranges::count(members_.endpoints(), it->first) == 0;
    it = spare ? uplinks_.erase(it) : std::next(it);
  }
  if (cluster_) ReviewMembers();
  if (upstream_ == nullptr) return;
  if (upstream_->up()) {
    next_advice_ = wire::kNever;
  } else if (next_advice_ == wire::kNever) {
    next_advice_ = now_ + kFirstAdvice;
  }
  if (now_ < next_advice_) return;
  next_advice_ = now_ + kAdviceInterval;
  for (const auto& [route, peer] : peers_) TurnAway(route, peer.id.nonce);
}

// It keeps an uplink to every member, so that it knows which answer before a topic needs one.
void Hub::ReviewMembers() {
  for (const std::string& endpoint : members_.endpoints()) {
    if (const Uplink& uplink = UplinkTo(endpoint); uplink.up()) {
      members_.OnSession(endpoint, uplink.last_heard());
    } else {
      members_.OnNoSession(endpoint);
    }
  }
  if (lapsed_) members_.RestartPatience(now_);
  if (!members_.Review(now_)) return;
  cluster_->avoid(members_.unreachable());
  for (auto it = surveys_.begin(); it != surveys_.end();) (it++)->second->Review();
}

void Hub::TurnAway(std::string_view route, uint64_t nonce) {
  Greet(route, 0, {.kind = fb::GreetingKind::Reset, .nonce = nonce});
}

Time Hub::UplinksDue() const {
  Time due = std::min(lapsed_ ? wire::kNever : lease_until_, members_.Deadline());
  for (const auto& [endpoints, uplink] : uplinks_) due = std::min(due, uplink.Deadline());
  return due;
}

void Hub::Move(Topic& topic, Home home) {
  if (host_ && host_->Has(topic.name())) CloseHost(topic);
  if (std::exchange(topic.marks.demanded, false)) services_.OnDemand(topic.name(), false);
  clock_.Observe(now_, next_timer_);
  damaged_.erase(topic.name());
  Uplink* uplink = home.kind == Home::Kind::kAway ? &UplinkTo(home.endpoint) : nullptr;
  topic.Move(std::move(home), uplink);
}

void Hub::Place(const std::string& topic, Home home, Time now) {
  now_ = now;
  const auto found = topics_.find(topic);
  if (found == topics_.end()) return;
  const Home& old = found->second.home();
  if (old.kind != home.kind || old.endpoint != home.endpoint || old.fence != home.fence)
    Move(found->second, std::move(home));
}

std::vector<Uplink*> Hub::Respondents() {
  if (upstream_ != nullptr) return {upstream_};
  std::vector<Uplink*> uplinks;
  uplinks.reserve(members_.endpoints().size());
  for (const std::string& member : members_.endpoints()) uplinks.push_back(&UplinkTo(member));
  return uplinks;
}

void Hub::StartSurvey(FanOutRequest::Kind kind, uint32_t channel, std::string_view prefix,
                      const Requester& asker, bool admits) {
  const Seat seat{sender_, channel};
  FanOutRequest::Terms terms{
      .kind = kind,
      .seat = seat,
      .prefix = std::string(prefix),
      .asker = asker,
      .broker_id = id_,
      .local = cluster_.has_value(),
      .stored = catalog_,
      .admits = admits,
      .visible =
          [this, seat, asker](std::string_view topic, const storage::Record* record) {
            const bool admitted = record == nullptr || !NeedsAdmission(*record);
            return MaySee(*seat.peer, asker, topic, admitted);
          },
      .unreachable =
          [this](const Uplink* uplink) {
            return std::ranges::count(members_.unreachable(), uplink->endpoint()) != 0;
          },
      .on_end =
          [this, seat](const absl::Status& outcome) {
            Close(*seat.peer, seat.channel);
            seat.peer->End(seat.channel, outcome);
          }};
  if (kind != FanOutRequest::Kind::kWatch) sender_->serves.insert(channel);
  FanOutRequest& survey =
      *(surveys_[seat.key()] = std::make_unique<FanOutRequest>(std::move(terms)));
  survey.Ask(Respondents());
}

// It may be in the middle of a call.
void Hub::EndSurvey(Seat seat) {
  auto survey = surveys_.extract(seat.key());
  if (!survey) return;
  survey.mapped()->Stop();
  ended_surveys_.push_back(std::move(survey.mapped()));
}

void Hub::SetMembers(std::vector<std::string> endpoints, Time now) {
  now_ = now;
  members_.Set(std::move(endpoints), now);
  for (auto it = surveys_.begin(); it != surveys_.end();) (it++)->second->Ask(Respondents());
}

void Hub::SetPrefixes(std::vector<storage::Prefix> prefixes, Time now) {
  now_ = now;
  services_.Replace(std::move(prefixes));
  MarkServed("");
}

void Hub::SetStored(const std::string& topic, std::optional<storage::Record> record, Time now) {
  now_ = now;
  const auto old = catalog_.find(topic);
  const bool listed =
      (record && record->durable()) || (old != catalog_.end() && old->second.durable());
  if (record) {
    if (catalog_.insert_or_assign(topic, *std::move(record)).second)
      catalogued_ += topics_.count(topic);
  } else {
    if (catalog_.erase(topic) == 0) return;
    catalogued_ -= topics_.count(topic);
  }
  if (!listed) return;
  for (const auto& [key, survey] : surveys_) survey->OnStored(topic);
}

void Hub::OnErased(const Topic& topic) { SetStored(topic.name(), std::nullopt, now_); }

void Hub::SetLease(Time until, Time now) {
  now_ = now;
  lease_until_ = until;
  if (lapsed_) members_.RestartPatience(now);
  lapsed_ &= now >= until;
  clock_.Observe(now, next_timer_);
  clock_.SetStopped(lapsed_);
}

// Another broker may have its topics by now, so nothing more may reach a client.
void Hub::CheckLease() {
  clock_.Observe(now_, next_timer_);
  if (now_ < lease_until_ || std::exchange(lapsed_, true)) return;
  clock_.SetStopped(true);
  Log("this broker's lease has run out, so it serves nobody until that is renewed");
  for (auto& [name, topic] : topics_) {
    // Or the clients' grace time would run while they cannot come back.
    if (host_ && host_->Has(name)) CloseHost(topic);
  }
  for (auto it = peers_.begin(); it != peers_.end();) {
    if (ClientSession& peer = (it++)->second; !peer.is_host()) Drop(peer);
  }
}

}  // namespace mirrorbus::broker
