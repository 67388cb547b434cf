#include "tests/simulation/programs/bank.h"

#include "tests/simulation/network/dice.h"

namespace mirrorbus::sim {
namespace {

std::optional<int64_t> Lookup(const Balances& balances, const std::string& key) {
  const auto found = balances.find(key);
  return found == balances.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int64_t> IntegerOf(const std::optional<MapValue>& value) {
  return value ? std::optional(std::get<int64_t>(*value)) : std::nullopt;
}

void Credit(Transaction& transaction, const std::string& name, int64_t amount) {
  if (const auto account = transaction.Get<Account>(name)) {
    transaction.Edit<Account>(name).set_balance(account->balance() + amount);
  } else {
    transaction.Put<Account>({name, amount});
  }
}

}  // namespace

bool Reckon(const Order& order, Books& books) {
  Balances& accounts = books.accounts;
  switch (order.kind) {
    case Order::Kind::kCompareAndSet:
      if (Lookup(books.map, order.to) != order.expected) return false;
      [[fallthrough]];
    case Order::Kind::kPut:
      books.map[order.to] = order.amount;
      return true;
    case Order::Kind::kRemove:
      books.map.erase(order.to);
      return true;
    case Order::Kind::kIncrement:
      books.map[order.to] += order.amount;
      return true;
    case Order::Kind::kSweep:
      for (int64_t& sum = accounts[order.to]; accounts.begin()->first != order.to;)
        sum += accounts.extract(accounts.begin()).mapped();
      return true;
    default:
      if (Lookup(accounts, order.from).value_or(0) < order.amount) return false;
      accounts[order.to] += order.amount;
      accounts[order.from] -= order.amount;
      if (accounts[order.from] == 0) accounts.erase(order.from);
      return true;
  }
}

absl::Status Execute(const Order& order, Transaction& transaction) {
  if (order.kind == Order::Kind::kSweep) {
    int64_t sum = 0;
    std::vector<std::string> names;
    for (const auto account : transaction.Scan<Account>({.before = order.to})) {
      sum += account.balance();
      names.emplace_back(account.name());
    }
    for (const std::string& name : names) transaction.Remove<Account>(name);
    Credit(transaction, order.to, sum);
  } else {
    Credit(transaction, order.to, order.amount);
    const auto payer = transaction.Get<Account>(order.from);
    if (!payer || payer->balance() < order.amount) return absl::OutOfRangeError("too poor");
    if (payer->balance() == order.amount) {
      transaction.Remove<Account>(order.from);
    } else {
      Credit(transaction, order.from, -order.amount);
    }
  }
  transaction.SetResult(transaction.Get<Account>(order.to)->balance());
  return absl::OkStatus();
}

absl::Status Place(const Order& order, uint32_t number, Mirror& mirror,
                   const WriteOptions& options) {
  const SharedMap map = mirror.Map(kMap).value();
  switch (order.kind) {
    case Order::Kind::kPut:
      return map.Put(order.to, order.amount, {}, options);
    case Order::Kind::kRemove:
      return map.Remove(order.to, {}, options);
    case Order::Kind::kIncrement:
      return map.Increment(order.to, order.amount, {}, options);
    case Order::Kind::kCompareAndSet:
      return map.CompareAndSet(order.to, order.expected, order.amount, {}, options);
    default:
      return mirror.Mutate<Slip>(order.kind == Order::Kind::kMisnamed ? "misnamed" : kMutator,
                                 {number}, {}, options);
  }
}

void Amend(Balances& balances, std::string_view key, std::optional<int64_t> before,
           std::optional<int64_t> after) {
  const std::string name(key);
  Require(before != after, "listeners hear of real changes only");
  Require(Lookup(balances, name) == before, "a listener's old value is one that listeners gave");
  if (after) {
    balances[name] = *after;
  } else {
    balances.erase(name);
  }
}

void Amend(Balances& balances, const MapChange& change) {
  Amend(balances, change.key, IntegerOf(change.before), IntegerOf(change.after));
}

}  // namespace mirrorbus::sim
