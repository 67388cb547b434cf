#include "tests/simulation/programs/banker.h"

#include <stdexcept>

namespace mirrorbus::sim {

Banker::Banker(Net& net, const PublishOptions& options, int number, Annals& annals, Dice& dice,
               Tally& tally)
    : Process(net, /*via_broker=*/true),
      number_(number),
      annals_(annals),
      dice_(dice),
      tally_(tally),
      publisher_(bus_.Publish<Account>(kTopic, options).value()) {
  const auto mutator = [this](Transaction& transaction, ::bank::mb::SlipView slip) {
    return Run(slip.order(), transaction);
  };
  Require(publisher_.AddMutator<Slip>(kMutator, mutator).ok(), "a mutator can be added");
  publisher_.AddMapVeto([this](const MapChange& change) {
    if (!change.after || std::get<int64_t>(*change.after) >= 0) return absl::OkStatus();
    ++tally_.vetoes;
    return absl::PermissionDeniedError("negative");
  });
  publisher_.OnAnyMapChange([this](const MapChange& change) { Amend(open_.books.map, change); });
  publisher_.OnLoaded([this] { Begin(); });
}

void Banker::Begin() {
  begun_ = true;
  open_ = annals_.statements.at(publisher_.last_commit().tick);
  Require(BooksOf(publisher_) == open_.books, "a takeover continues a committed state");
  if (publisher_.last_commit().tick != 0) return;
  for (const char* name : {"a", "b", "c"}) {
    open_.books.accounts[name] = 10;
    Require(publisher_.Collection<Account>().Put({name, 10}).ok(), "a put succeeds");
  }
}

absl::Status Banker::Run(size_t number, Transaction& transaction) {
  Order& order = annals_.orders.at(number);
  tally_.reruns += order.id ? 1 : 0;
  if (order.id.value_or(transaction.id()) != transaction.id())
    broken_ = "a mutation has the same id whenever it runs";
  order.id = transaction.id();
  if (order.deadline && net_.now() > *order.deadline) broken_ = "nothing starts after its deadline";
  if (order.never_runs) broken_ = "a write that is said to be cancelled never runs";
  if (order.kind != Order::Kind::kSlow) return Finish(number, transaction);
  ++tally_.deferrals;
  Execute(order, transaction).IgnoreError();  // These writes are to be discarded.
  waiting_.emplace_back(number, transaction.Defer());
  return absl::OkStatus();
}

absl::Status Banker::Finish(size_t number, Transaction& transaction) {
  const Order& order = annals_.orders[number];
  const auto [last, first] = open_.last_run.try_emplace(order.client, number);
  if (!first && last->second >= number) broken_ = "a client's mutations run once and in order";
  last->second = number;
  if (net_.disk && order.fate && order.fate != Fate::kUnknown)
    broken_ = "on a durable topic, a mutation that has its outcome never runs again";

  absl::Status status = Execute(order, transaction);
  if (order.kind == Order::Kind::kForbidden) return absl::PermissionDeniedError("forbidden");
  if (order.kind == Order::Kind::kThrowing) throw std::runtime_error("thrown");
  if (Reckon(order, open_.books) != status.ok()) broken_ = "a mutator reads the present state";
  if (status.ok()) open_.results[number] = open_.books.accounts.at(order.to);
  return status;
}

void Banker::Step(bool reckless) {
  owes_commit_ |= port_.has_input() || !waiting_.empty();
  Poll();
  Require(broken_ == nullptr, broken_);
  if (paused() || excused()) return;
  RequireUnrefused(publisher_);
  if (!begun_) return;
  Require(BooksOf(publisher_) == open_.books, "a mutation is all or nothing");
  if (!waiting_.empty() && dice_.Percent(20)) {
    const auto chosen = waiting_.begin() + dice_.Below(waiting_.size());
    chosen->second.Resume(
        [this, number = chosen->first](Transaction& rest) { return Finish(number, rest); });
    waiting_.erase(chosen);
  } else if (reckless && last_tick_ != 0 && dice_.Percent(2)) {
    publisher_.Abandon();
    open_ = annals_.statements[last_tick_];
  } else if (owes_commit_ && (!reckless || dice_.Percent(40))) {
    Commit();
  }
}

void Banker::Commit() {
  last_tick_ = annals_.statements.size();
  annals_.statements.push_back(open_);
  Require(publisher_.Commit(last_tick_).ok(), "a commit succeeds");
  owes_commit_ = false;
}

bool Banker::AtRest() const {
  return last_tick_ != 0 && waiting_.empty() && open_.books == annals_.statements[last_tick_].books;
}

}  // namespace mirrorbus::sim
