#include "tests/simulation/customer.h"

#include "absl/strings/str_cat.h"

namespace mirrorbus::sim {

namespace {

Mirror OpenBank(Bus& bus, bool hosted, double max_rate) {
  const SubscribeOptions options{.max_rate = max_rate, .maps = true};
  return (hosted ? bus.Subscribe<>(kTopic, options) : bus.Subscribe<Account>(kTopic, options))
      .value();
}

}  // namespace

Customer::Customer(Net& net, bool hosted, int number, Annals& annals, Dice& dice)
    : Process(net, /*via_broker=*/true),
      hosted_(hosted),
      number_(number),
      name_(absl::StrCat(number, ":")),
      annals_(annals),
      dice_(dice),
      mirror_(OpenBank(bus_, hosted, dice.Pick({0.0, 0.0, 0.0, 5.0}))) {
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
  Order order{.client = number_};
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
    order = {.kind = Kind::kIncrement, .client = number_, .to = kCounter, .amount = 1};
  return order;
}

void Customer::Write() {
  if (paused()) return;
  const size_t number = annals_.orders.size();
  annals_.orders.push_back(Invent());
  pending_.push_back(number);
  const auto done = [this, number](const Outcome& outcome) { Settle(number, outcome); };
  Require(Place(annals_.orders.back(), number, mirror_, done).ok(), "a write can be queued");
  CheckPrediction(books());
}

void Customer::Settle(size_t number, const Outcome& outcome) {
  if (port_.dead()) return;
  Require(!pending_.empty() && pending_.front() == number, "each write has one outcome, in order");
  pending_.pop_front();
  Order& order = annals_.orders[number];
  order.fate = outcome.fate;
  Require(outcome.reason.ok() == (outcome.fate == Fate::kConfirmed),
          "a write that is not confirmed has a reason");
  if (outcome.fate == Fate::kUnknown)
    return Require(!net_.disk, "on a durable topic, no outcome is unknown within the grace time");
  if (!order.of_map()) return CheckAgainstStatement(number, outcome);
  if (!net_.disk) return;
  const bool due = order.amount >= 0 && Reckon(order, confirmed_);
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
              outcome.reason == absl::PermissionDeniedError("forbidden"),
          "a caller gets the authority's reason");
}

Balances Customer::Own(Balances map) const {
  std::erase_if(map, [this](const auto& entry) { return !entry.first.starts_with(name_); });
  return map;
}

void Customer::CheckPrediction(const Books& shown) const {
  const auto predicted = [this](Books books) {
    for (const size_t number : pending_) Reckon(annals_.orders[number], books);
    return books;
  };
  Require(hosted_ || shown == predicted(annals_.statements.at(mirror_.last_commit().tick).books),
          "a client shows its commit with the pending writes on top");
  Require(!net_.disk || Own(shown.map) == Own(predicted(confirmed_).map),
          "on a durable topic, each confirmed write to a map has taken effect once, for good");
}

void Customer::Step() {
  if (!Poll()) return;
  Require(mirror_.state() != MirrorState::kFailed, "a mirror of the right type never fails");
  Require(mirror_.stats().divergences == 0 && mirror_.stats().frames_refused == 0,
          "predictions never touch the verified state");
  Require(mirror_.pending_mutations() == pending_.size(), "a write is pending until its outcome");
  Require(!net_.disk || mirror_.last_commit().tick <= StoredTick(),
          "a durable commit is shown only once it is stored");
  const Books shown = books();
  Require(shown == heard_, "listeners replay to what a client shows");
  CheckPrediction(shown);
}

}  // namespace mirrorbus::sim
