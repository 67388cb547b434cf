#include "brokers/topic/remote/uplink.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/session/direct/direct_sessions.h"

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

Uplink::User::User(Uplink* uplink) : uplink_(uplink) {
  if (uplink == nullptr) return;
  id_ = ++uplink->last_user_;
  uplink->users_[id_] = this;
}

Uplink::User::~User() {
  if (uplink_ != nullptr) uplink_->users_.erase(id_);
}

void Uplink::User::AwaitRoom() {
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

// A user may drop itself, or another.
void Uplink::Tell(void (User::*event)()) {
  const uint64_t last = last_user_;
  for (auto it = users_.begin(); it != users_.end() && it->first <= last;) {
    const uint64_t id = it->first;
    (it->second->*event)();
    it = users_.upper_bound(id);
  }
}

void Uplink::OnWelcome() {
  switched_ = false;
  SetHealth(absl::OkStatus());
  Tell(&User::OnUp);
}

void Uplink::OnLost() {
  for (const auto& [channel, user] : std::exchange(channels_, {})) replicas.Remove(channel);
  if (failure_.ok()) SetHealth(absl::UnavailableError("the session was lost"));
  Tell(&User::OnDown);
}

uint32_t Uplink::Open(User& user) {
  while (++last_channel_ == 0 || channels_.contains(last_channel_)) continue;
  channels_[last_channel_] = &user;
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
    const auto user = users_.find(awaiting_room_.front());
    awaiting_room_.pop_front();
    if (user == users_.end()) continue;
    user->second->awaits_room_ = false;
    user->second->OnRoom();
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
  const absl::Status opened =
      network.ok() ? (*network)->Open(try_direct_ ? Role::kDirectSubscriber : Role::kBrokerClient)
                   : network.status();
  if (!opened.ok()) {
    next_try_ = now + kRetryInterval;
    return SetHealth(opened);
  }
  network_ = *std::move(network);
  woken_ = true;
  if (!try_direct_) {
    dialer_.emplace(*network_, options_.timeout, replicas, static_cast<Listener&>(*this), now);
    dialer_->is_broker = true;
    return;
  }
  direct_ = client::MakeDirectSubscriber(*network_, options_, now);
  Tell(&User::OnUp);
}

void Uplink::Fail(Time now) {
  // That is how a network says that its peer is of the other wiring.
  const bool wiring = absl::IsFailedPrecondition(failure_);
  const bool again = wiring && !std::exchange(switched_, true);
  try_direct_ ^= wiring;
  next_try_ = again ? now : now + kRetryInterval;
  if (!again) SetHealth(failure_);
  const auto failed = std::find(endpoints_.begin(), endpoints_.end(), network_->endpoint());
  if (failed != endpoints_.end())
    std::rotate(endpoints_.begin(), failed + (again ? 0 : 1), endpoints_.end());
  switched_ = again;
  const bool was_up = up();
  replicas.link_stats = link_stats();  // A direct session takes its counters with it.
  dialer_.reset();
  direct_.reset();
  if (was_up) OnLost();
  network_.reset();
  failure_ = absl::OkStatus();
  readable_ = disconnected_ = false;
}

bool Uplink::Receive(Time now) {
  if (!network_ || !failure_.ok()) return false;
  if (std::exchange(woken_, false)) {
    const transport::Events events = network_->Wait(Time());
    failure_ = events.failure;
    disconnected_ |= events.disconnected;
    readable_ = true;
  }
  wire::Message message;
  readable_ = readable_ && network_->Receive(message);
  if (!readable_) return false;
  last_heard_ = now;
  if (direct_) {
    const fb::Envelope* envelope = wire::OpenEnvelope(message.envelope);
    if (envelope == nullptr) return true;
    switched_ = false;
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
  if (!failure_.ok()) Fail(now);
  if (!network_ && now >= next_try_) Connect(now);
  if (!network_) return;
  // What arrived before the connection closed still counts.
  const bool closed = !readable_ && std::exchange(disconnected_, false);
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
  if ((direct_ || !up()) && failure_.ok() && network_->troubled()) {
    ChangeHealth(absl::UnavailableError(absl::StrCat("upstream ", network_->obstacle().message())));
  } else if (direct_ && health_.ok() && (closed || now - last_heard_ >= options_.timeout)) {
    SetHealth(absl::UnavailableError(closed ? "the connection was closed" : "no answer"));
  }
  // A send can use up the descriptor's signal.
  readable_ = network_->Readable();
}

Time Uplink::Deadline() const {
  if (!network_) return next_try_;
  if (woken_ || readable_ || disconnected_ || !failure_.ok()) return Time();
  if (!awaiting_room_.empty() && NotesAreFew()) return Time();
  return direct_ ? std::min(direct_->Deadline(), direct_->replicas.Deadline())
                 : std::min(dialer_->Deadline(), replicas.Deadline());
}

}  // namespace mirrorbus::broker
