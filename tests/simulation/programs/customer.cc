#include "tests/simulation/programs/customer.h"

#include <algorithm>
#include <functional>
#include <set>

#include "absl/strings/str_cat.h"

namespace mirrorbus::sim {

namespace {

Mirror OpenBank(Bus& bus, bool hosted, double max_rate, const std::string& store) {
  const SubscribeOptions options{.max_rate = max_rate, .maps = true, .store = store};
  return (hosted ? bus.Subscribe<>(kTopic, options) : bus.Subscribe<Account>(kTopic, options))
      .value();
}

}  // namespace

Customer::Customer(Net& net, bool hosted, Memory memory, const std::string& store, Annals& annals,
                   Dice& dice, Tally& tally)
    : Process(net, /*via_broker=*/true),
      hosted_(hosted),
      memory_(std::move(memory)),
      store_(store),
      name_(absl::StrCat(memory_.number, ":")),
      annals_(annals),
      dice_(dice),
      tally_(tally),
      mirror_(OpenBank(bus_, hosted, dice.Pick({0.0, 0.0, 0.0, 5.0}), store)) {
  Require(mirror_.pending_mutations() == memory_.pending.size(),
          "a local store has just the writes that were pending");
  tally_.restored += memory_.pending.size();
  mirror_.OnSettled(std::bind_front(&Customer::Settle, this));
  mirror_.OnHeld([this] { ++tally_.holds; });
  mirror_.OnAnyMapChange([this](const MapChange& change) {
    Amend(heard_.map, change);
    Require(!change.after || std::get<int64_t>(*change.after) >= 0 || change.key.starts_with(name_),
            "only its writer sees a vetoed value");
  });
  if (hosted) return;
  const auto mutator = [this](Transaction& transaction, ::bank::mb::SlipView slip) {
    return Execute(annals_.orders[slip.order()], transaction);
  };
  for (const char* name : {kMutator, "misnamed"})
    Require(mirror_.AddMutator<Slip>(name, mutator).ok(), "a mutator can be added");
  mirror_.Collection<Account>().OnChange([this](const Change<Account>& change) {
    std::optional<int64_t> before;
    std::optional<int64_t> after;
    if (change.kind() != ChangeKind::kAdded) before = change.before().balance();
    if (change.kind() != ChangeKind::kRemoved) after = change.entity().balance();
    Amend(heard_.accounts, change.entity().name(), before, after);
  });
}

Order Customer::Invent() {
  using Kind = Order::Kind;
  Order order{.client = memory_.number};
  if (!hosted_ && dice_.Percent(60)) {
    order.kind = dice_.Percent(65) ? Kind::kTransfer
                                   : dice_.Pick({Kind::kSweep, Kind::kForbidden, Kind::kThrowing,
                                                 Kind::kMisnamed, Kind::kSlow});
    const uint64_t from = dice_.Below(4);
    order.from.assign(1, static_cast<char>('a' + from));
    order.to.assign(1, static_cast<char>('a' + (from + 1 + dice_.Below(3)) % 4));
    order.amount = dice_.Pick({5, 5, 10});
    return order;
  }
  order.kind = dice_.Pick({Kind::kPut, Kind::kRemove, Kind::kIncrement, Kind::kCompareAndSet});
  order.to = absl::StrCat(name_, dice_.Below(2));
  order.amount = dice_.Pick({1, 2, 3});
  if (dice_.Percent(70)) order.expected = dice_.Pick({1, 2, 3});
  if (order.kind == Kind::kPut && !hosted_ && dice_.Percent(30)) order.amount = -1000;
  if (dice_.Percent(40))
    order = {.kind = Kind::kIncrement, .client = memory_.number, .to = kCounter, .amount = 1};
  return order;
}

void Customer::Write() {
  if (paused()) return;
  const size_t number = annals_.orders.size();
  const bool drags = drag_ && dice_.Percent(60);
  Order& order = annals_.orders.emplace_back(drags ? *drag_ : Invent());
  drag_.reset();
  if (order.kind == Order::Kind::kPut && (drags || dice_.Percent(50))) {
    drag_ = order;
    drag_->amount = dice_.Pick({1, 2, 3});
  }
  WriteOptions options;
  if (dice_.Percent(15)) {
    options.timeout = std::chrono::milliseconds(dice_.Pick({50, 500, 3000}));
    order.deadline = net_.now() + *options.timeout;
  }
  if (drag_) options.latest = order.to;
  memory_.pending.push_back(number);
  Require(Place(order, number, mirror_, options).ok(), "a write can be queued");
  order.write = mirror_.last_write();
  CheckPrediction(books());
}

void Customer::Cancel() {
  if (paused() || memory_.pending.empty()) return;
  Order& order = annals_.orders[memory_.pending[dice_.Below(memory_.pending.size())]];
  order.cancelled = true;
  order.never_runs |= mirror_.Cancel(order.write).value() == Cancellation::kCancelled;
  CheckPrediction(books());
}

void Customer::ReleaseHeld() {
  Require(std::ranges::none_of(mirror_.pending_writes(), &PendingWrite::sent),
          "nothing is sent while writes are held");
  if (!dice_.Percent(10)) return;
  const bool discard = dice_.Percent(30);
  for (const size_t number : memory_.pending) {
    annals_.orders[number].cancelled |= discard;
    annals_.orders[number].never_runs |= discard;
  }
  Require((discard ? mirror_.DiscardHeldWrites() : mirror_.ResumeWrites()).ok(),
          "held writes can be released");
}

bool Customer::CheckTakenBack(const Order& order, const Outcome& outcome) {
  Require(!order.never_runs || outcome.fate == Fate::kRejected, "a cancelled write is rejected");
  if (outcome.fate == Fate::kConfirmed) {
    tally_.in_time += order.deadline ? 1 : 0;
    tally_.cancelled_too_late += order.cancelled ? 1 : 0;
  } else if (outcome.replaced) {
    ++tally_.replaced;
    Require(order.kind == Order::Kind::kPut, "only a latest-only write is replaced");
  } else if (absl::IsCancelled(outcome.reason)) {
    ++tally_.cancelled;
    Require(order.cancelled, "only its client cancels a write");
  } else if (absl::IsDeadlineExceeded(outcome.reason)) {
    ++tally_.late;
    Require(order.deadline.has_value(), "only a write with a deadline is late");
  }
  return absl::IsCancelled(outcome.reason) || absl::IsDeadlineExceeded(outcome.reason);
}

void Customer::Settle(const PendingWrite& write, const Outcome& outcome) {
  if (port_.dead() || outcome.fate == Fate::kStored) return;  // Step reports a failure.
  std::deque<size_t>& pending = memory_.pending;
  const auto place = std::ranges::find(pending, write.number,
                                       [this](size_t each) { return annals_.orders[each].write; });
  Require(place != pending.end() && (place == pending.begin() || !write.sent),
          "each write has one outcome, and those that were sent have theirs in order");
  const size_t number = *place;
  pending.erase(place);
  if (outcome.fate == Fate::kConfirmed) memory_.confirmed.push_back(number);
  Order& order = annals_.orders[number];
  order.fate = outcome.fate;
  Require(outcome.reason.ok() == (outcome.fate == Fate::kConfirmed),
          "a write that is not confirmed has a reason");
  if (outcome.fate == Fate::kUnknown)
    return Require(!net_.disk, "on a durable topic, no outcome is unknown within the retention");
  const bool taken_back = CheckTakenBack(order, outcome);
  if (!order.of_map()) return CheckAgainstStatement(number, outcome);
  if (!net_.disk || taken_back) return;
  const bool due = order.amount >= 0 && Reckon(order, memory_.books);
  Require(due == (outcome.fate == Fate::kConfirmed),
          "a write to a map is rejected just if it is vetoed, or its comparison fails");
}

void Customer::CheckAgainstStatement(size_t number, const Outcome& outcome) const {
  const auto& results = annals_.statements.at(mirror_.last_commit().tick).results;
  const auto found = results.find(number);
  Require((found != results.end()) == (outcome.fate == Fate::kConfirmed),
          "a mutation is confirmed just if the mirror's commit includes it");
  if (found != results.end())
    return Require(outcome.result == MapValue(found->second), "a caller gets its own result");
  Require(annals_.orders[number].kind != Order::Kind::kForbidden ||
              absl::IsCancelled(outcome.reason) || absl::IsDeadlineExceeded(outcome.reason) ||
              outcome.reason == absl::PermissionDeniedError("forbidden"),
          "a caller gets the authority's reason");
}

Balances Customer::Own(Balances map) const {
  std::erase_if(map, [this](const auto& entry) { return !entry.first.starts_with(name_); });
  return map;
}

void Customer::CheckPrediction(const Books& shown) const {
  std::set<uint64_t> queued;
  for (const PendingWrite& write : mirror_.pending_writes()) queued.insert(write.number);
  const auto predicted = [&](Books books) {
    for (const size_t number : memory_.pending) {
      const Order& order = annals_.orders[number];
      const bool late = order.deadline && net_.now() >= *order.deadline;
      if (queued.contains(order.write) && !order.cancelled && !late) Reckon(order, books);
    }
    return books;
  };
  if (!hosted_) {
    const Statement& statement = annals_.statements.at(mirror_.last_commit().tick);
    Books base = statement.books;
    // A stored state may be older than the last confirmed writes.
    const bool stored = mirror_.stats().baselines == 0 && !memory_.confirmed.empty();
    for (size_t i = 0; stored && i < memory_.confirmed.size(); ++i) {
      const Order& order = annals_.orders[memory_.confirmed[i]];
      if (!order.of_map() && !statement.results.contains(memory_.confirmed[i])) Reckon(order, base);
    }
    Require(stored ? shown.accounts == predicted(base).accounts : shown == predicted(base),
            "a client shows its commit with the pending writes on top");
  }
  Require(!net_.disk || Own(shown.map) == Own(predicted(memory_.books).map),
          "on a durable topic, each confirmed write to a map has taken effect once, for good");
}

void Customer::Step() {
  if (!Poll()) return;
  if (mirror_.writes_held()) ReleaseHeld();
  Poll();  // What a timer or that release settles is told in the next round.
  if (mirror_.state() == MirrorState::kFailed)
    throw std::runtime_error("a mirror never fails; but " + mirror_.status().ToString());
  Require(mirror_.stats().divergences == 0 && mirror_.stats().frames_refused == 0,
          "predictions never touch the verified state");
  Require(mirror_.pending_mutations() == memory_.pending.size(),
          "a write is pending until its outcome");
  Require(!net_.disk || mirror_.last_commit().tick <= StoredTick(),
          "a durable commit is shown only once it is stored");
  const Books shown = books();
  Require(shown == heard_, "listeners replay to what a client shows");
  CheckPrediction(shown);
}

}  // namespace mirrorbus::sim
