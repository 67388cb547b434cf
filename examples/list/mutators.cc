#include "examples/list/mutators.h"

#include <algorithm>
#include <string>

namespace list {

using mirrorbus::Transaction;

absl::Status Click(Transaction& tx, const mb::AmountView& step) {
  if (step.value() < 1 || step.value() > 10) return absl::OutOfRangeError("a step is 1 to 10");
  const auto clicks = tx.Get<Number>("clicks");
  tx.Put<Number>({.name = "clicks", .value = (clicks ? clicks->value() : 0) + step.value()});
  return absl::OkStatus();
}

absl::Status Score(Transaction& tx, const mb::AmountView& score) {
  const auto best = tx.Get<Number>("high score");
  const bool record = !best || score.value() > best->value();
  if (record) tx.Put<Number>({.name = "high score", .value = score.value()});
  tx.SetResult(record);
  return absl::OkStatus();
}

absl::Status InsertItem(Transaction& tx, const mb::InsertView& insert) {
  if (insert.id().empty() || insert.id().find('/') != std::string_view::npos)
    return absl::InvalidArgumentError("an id is not empty, and has no slash");
  if (tx.Get<Item>(insert.id())) return absl::AlreadyExistsError("that id is taken");
  const auto items = tx.Scan<Item>();
  // The list may have shrunk since the client chose the position.
  const auto position = std::min<uint32_t>(insert.position(), items.size());
  for (const auto& item : items) {
    if (item.position() >= position) tx.Edit<Item>(item.id()).set_position(item.position() + 1);
  }
  tx.Put<Item>(
      {.id = std::string(insert.id()), .text = std::string(insert.text()), .position = position});
  return absl::OkStatus();
}

absl::Status DeleteItem(Transaction& tx, const mb::DeleteView& which) {
  const auto doomed = tx.Get<Item>(which.id());
  if (!doomed) return absl::OkStatus();
  const uint32_t position = doomed->position();
  tx.Remove<Item>(which.id());
  const std::string children = std::string(which.id()) + '/';
  for (const auto& comment : tx.Scan<Comment>({.prefix = children}))
    tx.Remove<Comment>(comment.id());
  for (const auto& item : tx.Scan<Item>()) {
    if (item.position() > position) tx.Edit<Item>(item.id()).set_position(item.position() - 1);
  }
  return absl::OkStatus();
}

absl::Status AddComment(Transaction& tx, const mb::RemarkView& remark) {
  auto item = tx.Edit<Item>(remark.item());
  if (!item) return absl::NotFoundError("that item is gone");
  item.set_comments(item.comments() + 1);
  tx.Put<Comment>({.id = std::string(remark.item()) + '/' + std::to_string(item.comments()),
                   .text = std::string(remark.text()),
                   .author = static_cast<uint64_t>(tx.client())});
  return absl::OkStatus();
}

}  // namespace list
