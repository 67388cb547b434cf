// One collection of a publisher.
#pragma once

#include <functional>
#include <optional>

#include "lib/rows/sender_schema.h"
#include "lib/state/draft.h"
#include "lib/writes/transaction_target.h"

namespace mirrorbus::client {

// The open edits of a publisher, which all its collections share.
struct OpenEdits {
  absl::Status CheckWritable() const;

  const absl::Status& failure;  // The publisher's.
  std::unique_ptr<state::Draft> draft;
  bool awaiting_state = false;
  absl::Status edit_error;
  SenderSchemaPtr sender;  // Set while an input's callback runs.
};

class CollectionWriter final : public detail::RowWriter, public TransactionTarget {
 public:
  CollectionWriter(OpenEdits& edits, schema::TypePtr type, uint32_t collection);

  OpenEdits& edits() const { return edits_; }
  // Call this after the draft has been replaced.
  void Rebind();
  void ForgetOrder() { order_.reset(); }
  const state::Store& store() const { return edits_.draft->store(); }
  const state::Table& table() const { return *bound_.table; }

  absl::Status CheckWritable() const override { return edits_.CheckWritable(); }
  absl::StatusOr<EntityId> Put(const detail::Record& record, std::optional<Cell> cell) override;
  absl::Status Replace(EntityId id, const detail::Record& record,
                       std::optional<Cell> cell) override;
  bool Remove(EntityId id) override;
  absl::StatusOr<uint8_t*> BeginInsert(Cell cell) override;
  void EndInsert(uint8_t* row) override;

  const detail::Rows& rows() const override { return *this; }
  const KeyOrder& Order() override;
  absl::Status CheckRoom(size_t entities) const override;
  void Set(detail::Bytes key, const detail::RowView& row) override;

 private:
  absl::Status Check(const detail::Record& record, std::optional<Cell> cell) const;
  // Writes `value(field)` to each field. With no row, it inserts one.
  template <class Value>
  absl::StatusOr<EntityId> Write(uint8_t* row, std::optional<Cell> cell, Value value);
  absl::StatusOr<EntityId> WriteRecord(uint8_t* row, std::optional<Cell> cell,
                                       const detail::Record& record);
  void Erase(uint8_t* row);

  OpenEdits& edits_;
  const schema::TypePtr type_;
  const uint32_t collection_;
  std::optional<KeyOrder> order_;
};

// Null for a type that the publisher lacks.
using FindWriter = std::function<CollectionWriter*(state::Bytes descriptor)>;

}  // namespace mirrorbus::client
