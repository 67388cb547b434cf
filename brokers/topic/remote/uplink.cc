#include "brokers/topic/remote/uplink.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/session/direct/direct_sessions.h"
#include "schemas/invariant.h"

namespace mirrorbus::broker {
namespace {

// Twice what a link has in flight.
constexpr size_t kFewNotes = 2048;
constexpr size_t kFewNoteBytes = size_t{4} << 20;

// Every note starts with its channel.
uint32_t ChannelOf(const fb::Note& note) {
  if (note.body_type() == fb::NoteBody::NONE || note.body_type() > fb::NoteBody::MAX) return 0;
  return static_cast<const flatbuffers::Table*>(note.body())
      ->GetField<uint32_t>(fb::Close::VT_CHANNEL, 0);
}

}  // namespace

Uplink::ChannelOwner::ChannelOwner(Uplink* uplink) : uplink_(uplink) {
  if (uplink == nullptr) return;
  id_ = ++uplink->last_owner_;
  uplink->owners_[id_] = this;
}

Uplink::ChannelOwner::~ChannelOwner() {
  if (uplink_ != nullptr) uplink_->owners_.erase(id_);
}

void Uplink::ChannelOwner::AwaitRoom() {
  if (!std::exchange(awaits_room_, true)) uplink_->awaiting_room_.push_back(id_);
}

Uplink::Uplink(const std::string& endpoints, const Dial& dial, Time now,
               std::function<void(const std::string&)> log)
    : endpoints_(absl::StrSplit(endpoints, ',')),
      dial_(dial),
      log_(std::move(log)),
      health_(absl::UnavailableError(absl::StrCat("upstream ", endpoints, " has yet to answer"))),
      last_heard_(now) {
  for (std::string& endpoint : endpoints_) absl::StripAsciiWhitespace(&endpoint);
}

std::string Uplink::Name() const {
  return absl::StrCat("upstream ", network_ ? network_->endpoint() : endpoints_.front());
}

LinkStats Uplink::link_stats() const {
  LinkStats stats;
  if (health_.ok()) stats = direct_ ? direct_->replicas.link_stats : replicas.link_stats;
  stats.bytes_sent = replicas.link_stats.bytes_sent;
  stats.bytes_received = replicas.link_stats.bytes_received;
  if (direct_) {
    stats.bytes_sent += direct_->replicas.link_stats.bytes_sent;
    stats.bytes_received += direct_->replicas.link_stats.bytes_received;
  }
  return stats;
}

void Uplink::SetHealth(const absl::Status& cause) {
  ChangeHealth(cause.ok() ? cause
                          : absl::UnavailableError(absl::StrCat(Name(), ": ", cause.message())));
}

void Uplink::ChangeHealth(const absl::Status& health) {
  if (std::exchange(health_, health) == health) return;
  log_(health.ok() ? absl::StrCat("connected to ", Name()) : std::string(health.message()));
}

// An owner may drop itself, or another.
void Uplink::NotifyOwners(void (ChannelOwner::*event)()) {
  const uint64_t last = last_owner_;
  for (auto it = owners_.begin(); it != owners_.end() && it->first <= last;) {
    const uint64_t id = it->first;
    (it->second->*event)();
    it = owners_.upper_bound(id);
  }
}

void Uplink::OnWelcome() {
  MB_INVARIANT(releasing_.empty());
  attempt_ = WiringAttempt::kFirstWiring;
  SetHealth(absl::OkStatus());
  NotifyOwners(&ChannelOwner::OnUp);
}

void Uplink::OnLost() {
  for (const auto& [channel, owner] : std::exchange(channels_, {})) replicas.Remove(channel);
  if (state_ != NetworkState::kFailed) SetHealth(absl::UnavailableError("the session was lost"));
  NotifyOwners(&ChannelOwner::OnDown);
  ContinueReleasing();
}

bool Uplink::ContinueReleasing() {
  for (size_t work = 0; !releasing_.empty(); releasing_.pop_front()) {
    const auto owner = owners_.find(releasing_.front());
    if (owner != owners_.end() && !owner->second->ReleaseSome(work)) return false;
  }
  return true;
}

uint32_t Uplink::Open(ChannelOwner& owner) {
  while (++last_channel_ == 0 || channels_.contains(last_channel_)) continue;
  channels_[last_channel_] = &owner;
  return last_channel_;
}

void Uplink::Close(uint32_t channel, bool lost, Duration keep) {
  if (channels_.erase(channel) == 0) return;
  replicas.Remove(channel);
  link().RemoveSender(channel);
  const auto keep_ms = static_cast<uint32_t>(keep / std::chrono::milliseconds(1));
  Post(fb::CloseT{.channel = channel, .lost = lost, .keep_ms = keep_ms});
}

bool Uplink::NotesAreFew() const {
  return dialer_ && dialer_->link && dialer_->link->notes_unread() < kFewNotes &&
         dialer_->link->note_bytes_unread() < kFewNoteBytes;
}

void Uplink::GiveTurns() {
  while (!awaiting_room_.empty() && NotesAreFew()) {
    const auto owner = owners_.find(awaiting_room_.front());
    awaiting_room_.pop_front();
    if (owner == owners_.end()) continue;
    owner->second->awaits_room_ = false;
    owner->second->OnRoom();
  }
}

void Uplink::OnNote(const fb::Note& note) {
  if (const auto found = channels_.find(ChannelOf(note)); found != channels_.end())
    found->second->OnNote(uint32_t{found->first}, note);
}

void Uplink::OnAck(uint32_t channel, const sync::Sender& sender) {
  channels_.at(channel)->OnAck(channel, sender);
}

void Uplink::Connect(Time now) {
  absl::StatusOr<std::unique_ptr<transport::Network>> network =
      dial_(absl::StrJoin(endpoints_, ","));
  using transport::Role;
  const bool direct = wiring_ == UpstreamKind::kDirect;
  const absl::Status opened =
      network.ok() ? (*network)->Open(direct ? Role::kDirectSubscriber : Role::kBrokerClient)
                   : network.status();
  if (!opened.ok()) {
    next_try_ = now + kRetryInterval;
    return SetHealth(opened);
  }
  network_ = *std::move(network);
  state_ = NetworkState::kOpen;
  inbox_ = Inbox::kSignalled;
  if (!direct) {
    dialer_.emplace(*network_, options_.timeout, replicas, static_cast<SessionListener&>(*this),
                    now);
    dialer_->is_broker = true;
    return;
  }
  direct_ = client::MakeDirectSubscriber(*network_, options_, now);
  NotifyOwners(&ChannelOwner::OnUp);
}

void Uplink::Fail(absl::Status cause) {
  state_ = NetworkState::kFailed;
  failure_ = std::move(cause);
}

void Uplink::DropNetwork(Time now) {
  // That is how a network says that its peer is of the other wiring.
  const bool wrong_wiring = absl::IsFailedPrecondition(failure_);
  const bool again = wrong_wiring && attempt_ == WiringAttempt::kFirstWiring;
  if (wrong_wiring)
    wiring_ = wiring_ == UpstreamKind::kBroker ? UpstreamKind::kDirect : UpstreamKind::kBroker;
  next_try_ = again ? now : now + kRetryInterval;
  if (!again) SetHealth(failure_);
  const auto failed = std::find(endpoints_.begin(), endpoints_.end(), network_->endpoint());
  if (failed != endpoints_.end())
    std::rotate(endpoints_.begin(), failed + (again ? 0 : 1), endpoints_.end());
  attempt_ = again ? WiringAttempt::kOtherWiring : WiringAttempt::kFirstWiring;
  const bool was_up = up();
  replicas.link_stats = link_stats();  // A direct session takes its counters with it.
  dialer_.reset();
  direct_.reset();
  if (was_up) OnLost();
  network_.reset();
  state_ = NetworkState::kWaiting;
}

bool Uplink::Receive(Time now) {
  if (state_ == NetworkState::kWaiting || state_ == NetworkState::kFailed) return false;
  if (!releasing_.empty()) return false;
  if (inbox_ == Inbox::kSignalled) {
    const transport::Events events = network_->Wait(Time());
    if (events.disconnected) state_ = NetworkState::kDraining;
    if (!events.failure.ok()) Fail(events.failure);
  }
  wire::Message message;
  inbox_ = inbox_ != Inbox::kEmpty && network_->Receive(message) ? Inbox::kReadable : Inbox::kEmpty;
  if (inbox_ == Inbox::kEmpty) return false;
  last_heard_ = now;
  if (direct_) {
    const fb::Envelope* envelope = reader_.Open(message);
    if (envelope == nullptr) return true;
    attempt_ = WiringAttempt::kFirstWiring;
    // As for a broker of another version, subscribers wait, since the upstream may be upgraded.
    if (envelope->version() != wire::kVersion) {
      OnRefused(wire::WrongVersion("relay", "publisher", envelope->version()));
      return true;
    }
    SetHealth(absl::OkStatus());
    direct_->Receive(message, now);
    direct_->replicas.Step(now);
  } else {
    dialer_->Receive(message, now);
    replicas.Step(now);
  }
  return true;
}

void Uplink::Flush(Time now) {
  if (state_ == NetworkState::kFailed) DropNetwork(now);
  if (!ContinueReleasing()) return;
  if (state_ == NetworkState::kWaiting && now >= next_try_) Connect(now);
  MB_INVARIANT((state_ == NetworkState::kWaiting) == (network_ == nullptr));
  MB_INVARIANT(dialer_.has_value() + (direct_ != nullptr) == (network_ != nullptr));
  if (state_ == NetworkState::kWaiting) return;
  const bool closed = state_ == NetworkState::kDraining && inbox_ == Inbox::kEmpty;
  if (closed) state_ = NetworkState::kOpen;
  if (direct_) {
    if (closed) direct_->OnDisconnected(now);
    direct_->replicas.Step(now);
    direct_->Flush(now);
  } else {
    if (closed) dialer_->OnDisconnected(now);
    replicas.Step(now);
    GiveTurns();
    dialer_->Flush(now);
  }
  if ((direct_ || !up()) && state_ != NetworkState::kFailed && network_->troubled()) {
    ChangeHealth(absl::UnavailableError(absl::StrCat("upstream ", network_->obstacle().message())));
  } else if (direct_ && health_.ok() && (closed || now - last_heard_ >= options_.timeout)) {
    SetHealth(absl::UnavailableError(closed ? "the connection was closed" : "no answer"));
  }
  // A send can use up the descriptor's signal.
  if (inbox_ != Inbox::kSignalled) inbox_ = network_->Readable() ? Inbox::kReadable : Inbox::kEmpty;
}

Time Uplink::Deadline() const {
  if (!releasing_.empty()) return Time();
  if (state_ == NetworkState::kWaiting) return next_try_;
  if (state_ != NetworkState::kOpen || inbox_ != Inbox::kEmpty) return Time();
  if (!awaiting_room_.empty() && NotesAreFew()) return Time();
  return direct_ ? std::min(direct_->Deadline(), direct_->replicas.Deadline())
                 : std::min(dialer_->Deadline(), replicas.Deadline());
}

}  // namespace mirrorbus::broker
