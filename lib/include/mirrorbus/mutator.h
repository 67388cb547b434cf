// Writes by subscribers: named functions that a client predicts and the authority decides.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "mirrorbus/detail/collection.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/event.h"
#include "mirrorbus/map_value.h"
#include "mirrorbus/write.h"

namespace mirrorbus {

namespace client {
class MutatorRunner;
struct Suspension;
}  // namespace client

inline constexpr size_t kMaxMutationBytes = size_t{4} << 20;  // Of its arguments.
inline constexpr size_t kMaxResultBytes = 16384;

// Every bound that is given applies.
template <class Key>
struct KeyRange {
  std::optional<Key> from;    // The first key, inclusive.
  std::optional<Key> before;  // The end, exclusive.
  std::string_view prefix;    // For string keys.
  size_t limit = SIZE_MAX;
};

class Transaction;

// A mutation or call that waits on the authority. Like the publisher, it belongs to the bus's
// thread. Copies share it, and if the last is dropped before Resume the mutation is rejected.
class Deferred {
 public:
  // In the next Poll, `rest` runs as the mutation, in a new transaction. Only the first call
  // counts.
  void Resume(std::function<absl::Status(Transaction&)> rest) const;

 private:
  friend class Transaction;
  std::shared_ptr<client::Suspension> suspension_;
};

namespace detail {

// One collection as a transaction sees it. Keys are in their stored form.
class TransactionRows {
 public:
  virtual ~TransactionRows() = default;
  virtual RowView Get(Bytes key) = 0;
  virtual RowEditor Edit(Bytes key) = 0;
  virtual void Put(const Record& record, std::optional<Cell> cell) = 0;
  virtual bool Remove(Bytes key) = 0;
  virtual std::vector<RowView> Scan(const KeyRange<Bytes>& range) = 0;

  Record record_scratch;
};

using RawMutator = std::function<absl::Status(Transaction&, const RowView& arguments)>;

}  // namespace detail

// What a mutator reads and writes: any of the topic's types that have a key. Reads see its own
// writes. If the mutator fails or throws, or a write cannot be done, none of them happens. Views
// and editors are valid until the mutator returns; strings and vectors, until that field is
// written.
class Transaction {
 public:
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  template <detail::Keyed T>
  std::optional<typename Traits<T>::View> Get(typename Traits<T>::Key key) {
    detail::TransactionRows& rows = Rows(Traits<T>::Descriptor());
    const detail::RowView row = rows.Get(Traits<T>::StoredKey(key));
    return row.Exists() ? std::optional(typename Traits<T>::View(row)) : std::nullopt;
  }
  // Inserts, or overwrites. With no cell, a new entity goes into cell 0 and another stays put.
  template <detail::Keyed T>
  void Put(const typename Traits<T>::Value& value, std::optional<Cell> cell = {}) {
    detail::TransactionRows& rows = Rows(Traits<T>::Descriptor());
    rows.record_scratch.Clear();
    if (absl::Status s = Traits<T>::Encode(value, rows.record_scratch); !s.ok())
      return Fail(std::move(s));
    rows.Put(rows.record_scratch, cell);
  }
  // False if there is no such entity; a write through it then fails the mutation.
  template <detail::Keyed T>
  typename Traits<T>::Editor Edit(typename Traits<T>::Key key) {
    detail::TransactionRows& rows = Rows(Traits<T>::Descriptor());
    return typename Traits<T>::Editor(rows.Edit(Traits<T>::StoredKey(key)));
  }
  // False if there is no such entity.
  template <detail::Keyed T>
  bool Remove(typename Traits<T>::Key key) {
    detail::TransactionRows& rows = Rows(Traits<T>::Descriptor());
    return rows.Remove(Traits<T>::StoredKey(key));
  }
  // In order of key: numbers by value, strings by byte. A collection's first scan indexes it; after
  // that a scan costs what it returns.
  template <detail::Keyed T>
  std::vector<typename Traits<T>::View> Scan(const KeyRange<typename Traits<T>::Key>& range = {}) {
    std::vector<uint8_t> from;
    std::vector<uint8_t> before;
    KeyRange<detail::Bytes> stored{.prefix = range.prefix, .limit = range.limit};
    if (range.from) stored.from = Encoded<T>(*range.from, from);
    if (range.before) stored.before = Encoded<T>(*range.before, before);
    std::vector<typename Traits<T>::View> views;
    for (const detail::RowView& row : Rows(Traits<T>::Descriptor()).Scan(stored))
      views.emplace_back(row);
    return views;
  }

  // False while a client predicts.
  bool is_authority() const;
  ClientId client() const;

  // ---- These matter on the authority alone.

  // The caller, as the broker authenticated it; empty if it has no users.
  std::string_view user() const;
  // The claims of the caller's signed token, as a JSON object, without exp, iat, nbf and jti. Empty
  // if it has no such token.
  std::string claims() const;
  // The same whenever this mutation runs, as it does again if its commit is lost. Give it to an
  // outside service to have repeats ignored.
  uint64_t id() const;
  // As Publisher::Emit, as one of the transaction's writes. A client predicts no events.
  template <class T>
  void Emit(const typename Traits<T>::Value& event, const EmitOptions& options = {}) {
    if (!is_authority()) return;
    detail::Record record;
    if (absl::Status s = Traits<T>::Encode(event, record); !s.ok()) return Fail(std::move(s));
    EmitRecord(Traits<T>::Descriptor(), record, options);
  }
  // For the caller's Outcome. A result over kMaxResultBytes fails the mutation.
  void SetResult(const MapValue& result);
  // Answers a call, with a value of any entity type of up to kMaxResultBytes.
  template <class T>
  void SetAnswer(const typename Traits<T>::Value& answer) {
    detail::Record record;
    if (absl::Status s = Traits<T>::Encode(answer, record); !s.ok()) return Fail(std::move(s));
    SetAnswerRecord(Traits<T>::Descriptor(), record);
  }
  // Makes this mutation, and its client's later writes, wait for Deferred::Resume. A call waits
  // alone. The writes made so far are discarded. On a client it does nothing, and they stand as the
  // prediction.
  Deferred Defer();

 private:
  friend class client::MutatorRunner;
  friend struct detail::Access;
  explicit Transaction(client::MutatorRunner& runner) : runner_(runner) {}

  template <class T>
  static detail::Bytes Encoded(typename Traits<T>::Key key, std::vector<uint8_t>& out) {
    const auto stored = Traits<T>::StoredKey(key);
    out.assign(stored.begin(), stored.end());
    return out;
  }
  detail::TransactionRows& Rows(detail::Bytes descriptor);
  void SetAnswerRecord(detail::Bytes descriptor, const detail::Record& record);
  void EmitRecord(detail::Bytes descriptor, const detail::Record& record,
                  const EmitOptions& options);
  void Fail(absl::Status cause);

  client::MutatorRunner& runner_;
};

// Its arguments are a value of any entity type. A client runs it again on each new state until it
// is settled, so there it should do nothing but use the transaction.
template <class Arguments>
using Mutator = std::function<absl::Status(Transaction&, typename Traits<Arguments>::View)>;

namespace detail {

template <class Arguments>
RawMutator Untyped(Mutator<Arguments> mutator) {
  return [mutator = std::move(mutator)](Transaction& transaction, const RowView& arguments) {
    return mutator(transaction, typename Traits<Arguments>::View(arguments));
  };
}

}  // namespace detail
}  // namespace mirrorbus
