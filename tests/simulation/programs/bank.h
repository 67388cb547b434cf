// What clients can write. Each kind of order is here twice: as a mutator or a call on a shared map,
// and as its effect on plain maps that share no code with the library.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bank_mirrorbus.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::sim {

using ::bank::Account;
using ::bank::Slip;

using Balances = std::map<std::string, int64_t>;

struct Books {
  Balances accounts;
  Balances map;
  friend bool operator==(const Books&, const Books&) = default;
};

inline constexpr char kMutator[] = "order";
inline constexpr char kMap[] = "notes";
// Every client increments this key. Each other key has one writer, whose name it starts with.
inline constexpr char kCounter[] = "counter";

struct Order {
  enum class Kind {
    kTransfer,  // Fails, after its first write, if `from` is too poor. Empty accounts are closed.
    kSweep,     // Scans the accounts before `to`, and moves their money there.
    // These are transfers to a client. The authority refuses, throws, has no such mutator, or
    // waits.
    kForbidden,
    kThrowing,
    kMisnamed,
    kSlow,
    // On the shared map, to the key `to`. An application vetoes negative values.
    kPut,
    kRemove,
    kIncrement,
    kCompareAndSet,
  };
  bool of_map() const { return kind >= Kind::kPut; }

  Kind kind = Kind::kTransfer;
  int client = 0;
  std::string from;
  std::string to;
  int64_t amount = 0;
  std::optional<int64_t> expected;
  std::optional<std::chrono::steady_clock::time_point> deadline;

  // ---- What became of it.
  uint64_t write = 0;       // Its mirror's number for it.
  bool cancelled = false;   // Its client has tried to take it back.
  bool never_runs = false;  // And was told that this worked.
  std::optional<Fate> fate;
  std::optional<uint64_t> id;  // Transaction::id, once an authority has run it.
};

// One of an application's commits.
struct Statement {
  Books books;
  std::map<size_t, int64_t> results;  // Of the mutators that took effect, by order.
  std::map<int, size_t> last_run;     // By client.
};

struct Annals {
  std::vector<Order> orders;
  std::vector<Statement> statements = {{}};  // By tick.
};

// As a client predicts it. False, with nothing changed, if it fails.
bool Reckon(const Order& order, Books& books);
// The mutator. Its result is the new balance of `to`.
absl::Status Execute(const Order& order, Transaction& transaction);
absl::Status Place(const Order& order, uint32_t number, Mirror& mirror,
                   const WriteOptions& options);

// Of a Publisher or a Mirror.
template <class Handle>
Books BooksOf(Handle& handle, bool has_accounts = true) {
  Books books;
  if (has_accounts) {
    for (const auto account : handle.template Collection<Account>())
      books.accounts[std::string(account.name())] = account.balance();
  }
  const SharedMap map = handle.Map(kMap).value();
  for (const auto& [key, value] : map.Entries()) books.map[key] = std::get<int64_t>(value.value());
  return books;
}

// Applies a change that a listener was given, whose old value must be the one held.
void Amend(Balances& balances, std::string_view key, std::optional<int64_t> before,
           std::optional<int64_t> after);
void Amend(Balances& balances, const MapChange& change);

}  // namespace mirrorbus::sim
