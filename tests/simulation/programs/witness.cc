#include "tests/simulation/programs/witness.h"

#include "lib/client/access.h"
#include "lib/client/mirror/mirror_core.h"
#include "lib/events/event_batch.h"
#include "lib/rows/builtin.h"
#include "lib/sync/link/link.h"
#include "tests/support/row_memory.h"

namespace mirrorbus::sim {
namespace {

// The rolling rehash covers these states in two rounds, and rests a second between passes.
constexpr Duration kMostUnnoticed = std::chrono::milliseconds(2500);

}  // namespace

Witness::Witness(Net& net, bool via_broker, const SubscribeOptions& options,
                 const PublishOptions& topic, const Ledger& ledger)
    : Process(net, via_broker),
      ledger_(ledger),
      hold_on_gap_(options.hold_on_gap || options.join),
      via_broker_(via_broker),
      authority_(topic.authority),
      assigned_(topic.assign_views),
      wish_(options.view),
      mirror_(bus_.Subscribe<Unit, Marker>(kTopic, options).value()),
      events_(net, mirror_, topic, ledger) {
  mirror_.Collection<Unit>().OnChange([this](const auto& change) { Replay(change); });
  mirror_.Collection<Marker>().OnChange([this](const auto& change) { Replay(change); });
  mirror_.OnCommit([this](const CommitInfo& commit, bool verified) { OnCommit(commit, verified); });
  mirror_.OnState(
      [this](MirrorState state) { returns_ += state == MirrorState::kVerified ? 1 : 0; });
  mirror_.OnInputsUnknown([this](uint64_t first, uint64_t last) {
    inputs_unknown_ += last - first + 1;
    last_unknown_ = last;
  });
  port_.on_send = [this](const wire::Message& message) { CheckAcks(message); };
  port_.on_receive = [this](const wire::Message& message) { Overhear(message); };
}

template <class T>
void Witness::Replay(const Change<T>& change) {
  const Print before = PrintOf(change.before());
  const Print after = PrintOf(change.entity());
  Require(change.kind() != ChangeKind::kUpdated || before != after,
          "callbacks are for real changes only");
  if (change.kind() != ChangeKind::kAdded) {
    const auto found = replayed_.find(before);
    Require(found != replayed_.end(), "a callback's old value is one that callbacks gave");
    replayed_.erase(found);
    if (flaw_ && flaw_->bad == before) flaw_.reset();
  }
  if (change.kind() != ChangeKind::kRemoved) replayed_.insert(after);
}

void Witness::OnCommit(const CommitInfo& commit, bool verified) {
  Prints contents = ContentsOf(mirror_);
  Require(std::equal(contents.begin(), contents.end(), replayed_.begin(), replayed_.end()),
          "callbacks replay to the mirror's contents");
  Require(!net_.disk || commit.tick <= StoredTick(),
          "a durable commit is shown only once it is stored");
  const Snapshot& snapshot = ledger_.at(commit.tick);
  if (last_ && ledger_[last_->tick].publisher == snapshot.publisher) {
    Require(commit.number >= last_->number, "within an epoch a mirror never moves back");
  }
  last_ = commit;
  last_verified_ = verified;
  Require(verified || !hold_on_gap_ || damages_ != 0,
          "a mirror that holds on a gap shows only verified commits");
  if (!verified) return events_.OnUnverified();
  const state::Store& store = *detail::Access::CoreOf(mirror_).replica().store();
  verified_digests_.insert(commit.digest - store.tiers.trailing_digest);
  if (flaw_) {
    *std::find(contents.begin(), contents.end(), flaw_->bad) = flaw_->good;
    std::sort(contents.begin(), contents.end());
  }
  Require(contents == Visible(snapshot.prints) || mirror_.tiers().back().commit.tick < commit.tick,
          "a verified mirror holds exactly its commit's state");
  CheckTiers();
  CheckViewAndInputs();
  events_.OnVerified([this](Cell cell) { return tiers_.TickOf(cell); }, wish_);
}

void Witness::CheckTiers() {
  if (mirror_.tiers().size() == 1) return tiers_.OnVerified({});
  Entities held = EntitiesOf(mirror_);
  for (auto& [id, print] : held) {
    if (flaw_ && print == flaw_->bad) print = flaw_->good;
  }
  tiers_.OnVerified(held);
  std::set<std::string_view> names;
  for (const auto unit : mirror_.Collection<Unit>())
    Require(names.insert(unit.name()).second, "no key is shown twice");
}

Prints Witness::Visible(Prints prints) const {
  std::erase_if(prints, [this](const Print& print) { return !mirror_.HasCell(print.cell); });
  return prints;
}

void Witness::CheckViewAndInputs() {
  const std::optional<ClientId> client = mirror_.client_id();
  const auto own = client ? mirror_.Collection<Unit>().Find(SecretOf(*client)) : std::nullopt;
  const uint16_t assigned = own ? own->hp() : kUnassigned;
  Require(!client || mirror_.HasCell(PrivateCellOf(*client)), "a client sees its own cell");
  Require(mirror_.HasCell(0) == (!assigned_ || assigned != kUnassigned), "cell 0 is in every view");
  for (size_t i = 0; i < kAssignable.size(); ++i) {
    if (!assigned_ && !state::IsPrivate(kAssignable[i])) continue;
    Require(mirror_.HasCell(kAssignable[i]) == ((assigned >> i & 1) != 0),
            "an assigned view takes effect with its commit, and nothing else shows a private cell");
    Require(!assigned_ || !mirror_.HasCell(kAssignable[i]) ||
                mirror_.TierOf(kAssignable[i]) ==
                    ((assigned & kAssignedInTiers) != 0 ? AssignedTier(i) : 0),
            "assigned tiers take effect with their commit");
  }
  if (damages_ != 0) return;
  const auto taken = own ? static_cast<uint64_t>(own->pos().x) : 0;
  // A new record starts from nothing, after inputs that an old one included or left unknown.
  settled_ = std::max({settled_, taken, last_unknown_});
  Require(mirror_.inputs_included() == settled_ && (taken == 0 || taken == settled_),
          "a mirror says exactly which inputs its state includes");
}

void Witness::Act(Dice& dice, int percent_in_tiers) {
  if (paused() || !via_broker_) return;
  if (mirror_.client_id() && dice.Percent(10)) {
    Require(
        mirror_.Send<Marker>({static_cast<double>(inputs_sent_ + 1)}).value() == inputs_sent_ + 1,
        "inputs are numbered in turn");
    ++inputs_sent_;
  }
  // Tiers last longer than other views, since each change of view brings all of them.
  if (dice.Below(!wished_tiers_.empty() ? 150 : wish_ ? 25 : 200) != 0) return;
  ++view_changes_;
  wish_.reset();
  wished_tiers_.clear();
  if (dice.Percent(percent_in_tiers)) return WishForTiers(dice);
  if (dice.Percent(15)) return mirror_.ViewAll().IgnoreError();
  wish_.emplace();
  for (Cell cell = 1; cell <= 3; ++cell) {
    if (dice.Percent(50)) wish_->push_back(cell);
  }
  Require(mirror_.SetView(*wish_).ok(), "a view can be set at any time");
}

void Witness::WishForTiers(Dice& dice) {
  wished_tiers_ = {{{}, dice.Pick({0.0, 0.0, 30.0})},
                   {{}, dice.Pick({30.0, 8.0})},
                   {{}, dice.Pick({8.0, 2.0, 0.5})}};
  wish_.emplace();
  for (Cell cell = 1; cell <= 3; ++cell) {
    if (dice.Percent(15)) continue;
    wish_->push_back(cell);
    wished_tiers_[dice.Below(wished_tiers_.size())].cells.push_back(cell);
  }
  Require(mirror_.SetTiers(wished_tiers_).ok(), "tiers can be set at any time");
}

// On the frame as it travelled, after decompression.
void Witness::CheckSecrets(const wire::Frame& frame) const {
  static const state::Store plain(
      {{client::BuiltinType<Unit>(), client::BuiltinType<Marker>(), client::EventBatchType()}});
  static const state::Store with_lobby(
      {{client::BuiltinType<Unit>(), client::BuiltinType<Marker>(),
        client::BuiltinType<builtin::Lobby>(), client::BuiltinType<builtin::ClientRecord>(),
        client::EventBatchType()}});
  wire::Contents contents;
  Require(wire::CheckFrame(frame, authority_ ? with_lobby : plain, contents).ok(),
          "a view's frames are sound");
  const std::optional<ClientId> client = mirror_.client_id();
  const std::string own = client ? SecretOf(*client) : "none";
  for (const std::vector<Cell>* cells : {&contents.cells, &contents.changes.cells}) {
    for (const Cell cell : *cells) {
      Require(!state::IsPrivate(cell) || (client && cell == PrivateCellOf(*client)) ||
                  (client && assigned_ && cell == PrivateCell(1)),
              "no entity of a private cell is named to another client");
    }
  }
  for (const wire::Contents::Values& values : contents.values) {
    const std::string_view text(reinterpret_cast<const char*>(values.columns.data()),
                                values.columns.size());
    for (size_t at = text.find(kSecret); at != std::string_view::npos;
         at = text.find(kSecret, at + 1)) {
      Require(text.substr(at).starts_with(own), "no byte of a private cell reaches another client");
    }
  }
}

void Witness::CheckAcks(const wire::Message& message) {
  if (const fb::Envelope* envelope = reader_.Open(message)) {
    session_ = wire::SessionTag(envelope->session());
    wire::ForEach(envelope->acks(), [this](const fb::Ack& ack) {
      Require(verified_digests_.contains(ack.digest()), "an ack names a commit that was verified");
    });
  }
}

void Witness::Overhear(const wire::Message& message) {
  const fb::Envelope& envelope = *reader_.Open(message);
  // The session or the epoch may end here, and frames of the old one do not count.
  disturbed_ |= envelope.greeting() != nullptr || envelope.notes() != nullptr ||
                (envelope.sent() != 0 && wire::SessionTag(envelope.session()) != session_);
  const fb::Piece* piece = envelope.piece();
  if (piece == nullptr) return;
  const auto whole = assembler_.Add(sync::PieceOf(envelope, message, {}), net_.now());
  if (!whole) return;
  const wire::Frame frame = wire::OpenFrame(whole->bytes).value();
  if (via_broker_) CheckSecrets(frame);
  if (piece->request() != 0 || piece->total() != message.piece.size() || !last_) return;
  // A mirror that has left the broadcast ignores what was still on its way there.
  if (!via_broker_ && !port_.subscribed_to(message.route)) return;
  // A frame in which tiers trail waits for any that it follows.
  if (frame.kind == wire::FrameKind::kDelta && frame.trailing_from == 0 &&
      ledger_[frame.head.tick].publisher == ledger_[last_->tick].publisher) {
    overheard_ = std::max(overheard_, frame.head.tick);
  }
}

void Witness::Step(Duration step) {
  const bool following = mirror_.state() == MirrorState::kVerified;
  overheard_ = 0;
  disturbed_ = false;
  if (Poll()) {
    const MirrorState state = mirror_.state();
    Require(state != MirrorState::kFailed, "a mirror of the right type never fails");
    Require(state != MirrorState::kVerified || last_verified_,
            "a mirror says verified only after the digests agreed");
    Require(mirror_.stats().frames_refused == 0, "our own frames are never refused");
    Require(mirror_.stats().divergences == 0 || damages_ != 0,
            "only damage makes a mirror diverge");
    if (following && !disturbed_ && !hold_on_gap_ && damages_ == 0 &&
        state != MirrorState::kStale) {
      Require(last_->tick >= overheard_, "a mirror applies every newer frame, whatever its base");
    }
  }
  if (flaw_ && !paused() && mirror_.state() == MirrorState::kVerified) {
    Require((flaw_->unnoticed += step) <= kMostUnnoticed, "the rolling rehash finds damage");
  }
}

void Witness::Damage(Dice& dice) {
  auto& units = mirror_.Collection<Unit>();
  if (flaw_ || units.empty()) return;
  const mb::UnitView unit = *std::next(units.begin(), dice.Below(units.size()));
  const Print good = PrintOf(unit);
  // A bit of pos.y that every edit leaves clear, so that neither they nor a second flip mend it.
  uint8_t& byte = MemoryOf(unit, static_cast<size_t>(mb::UnitField::pos))[6];
  const uint8_t bit = 1 << dice.Below(6);
  if ((byte & bit) != 0) return;
  byte |= bit;
  flaw_ = {good, PrintOf(unit)};
  replayed_.erase(replayed_.find(good));
  replayed_.insert(flaw_->bad);
  ++damages_;
}

bool Witness::Converged() {
  for (Cell cell = 1; cell <= 3 && !assigned_; ++cell) {
    if (mirror_.HasCell(cell) != (!wish_ || std::count(wish_->begin(), wish_->end(), cell) != 0))
      return false;
  }
  for (size_t tier = 0; tier < wished_tiers_.size() && !assigned_; ++tier) {
    for (const Cell cell : wished_tiers_[tier].cells) {
      if (mirror_.TierOf(cell) != tier) return false;
    }
  }
  return mirror_.state() == MirrorState::kVerified && mirror_.has_publisher() &&
         mirror_.inputs_included() == inputs_sent_ &&
         mirror_.tiers().back().commit.tick == ledger_.size() - 1 &&
         ContentsOf(mirror_) == Visible(ledger_.back().prints);
}

}  // namespace mirrorbus::sim
