#include "tests/storage/shop.h"

#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "brokers/storage/stored_state.h"

namespace mirrorbus::test {

void Ok(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                               std::string_view words) {
  if (status.code() == code && Message(status).find(words) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << status;
}

Publisher OpenShop(Bus& bus, const PublishOptions& options, std::string_view topic) {
  Publisher shop = Must(bus.Publish<shop::Item>(topic, options));
  Ok(shop.WaitLive(kPatience));
  return shop;
}

void Stock(Publisher& shop, const std::string& name, int64_t value, size_t note_bytes) {
  std::string note(note_bytes, 0);
  std::generate(note.begin(), note.end(), std::minstd_rand(value + 1));
  Must(shop.Collection<shop::Item>().Put({.name = name, .value = value, .note = note}));
  Ok(shop.Commit());
}

std::string ItemsOf(Mirror& mirror) {
  std::set<std::string> items;
  for (const auto item : mirror.Collection<shop::Item>())
    items.insert(absl::StrCat(std::string(item.name()), "=", item.value()));
  return absl::StrJoin(items, " ");
}

std::string StoredItems(storage::Database& database, const std::string& topic) {
  for (const storage::TopicRecord& record : Must(database.List()).topics) {
    if (record.name != topic) continue;
    const auto frames = database.Read(topic);
    if (!frames.ok()) return Message(frames.status());
    const auto image = storage::Restore(record, *frames);
    if (!image.ok()) return Message(image.status());
    const state::Table* table = image->store->Find("shop.Item");
    if (table == nullptr) return "no items";
    std::set<std::string> items;
    for (const uint8_t* row = table->From(0); row != nullptr;
         row = table->From(state::SlotOf(row) + 1)) {
      const state::Bytes name = *table->Read(row, 0);
      std::vector<int64_t> values;
      for (uint32_t column = 0; column < table->columns().size(); ++column) {
        if (table->columns()[column].fixed())
          values.push_back(state::Load<int64_t>(table->Read(row, column)->data()));
      }
      items.insert(
          absl::StrCat(std::string(name.begin(), name.end()), "=", absl::StrJoin(values, ",")));
    }
    return absl::StrJoin(items, " ");
  }
  return "not stored";
}

storage::Write WriteOf(storage::Write::Kind kind, const std::string& topic, uint64_t commit,
                       const std::vector<std::string>& frames) {
  storage::Write write{kind,
                       {topic, UINT64_MAX - 1, commit, UINT64_MAX, 3, {"a.B", "a.C"}, true, false}};
  for (const std::string& frame : frames)
    write.frames.push_back(wire::Body::Own({frame.begin(), frame.end()}));
  return write;
}

std::vector<std::string> FramesOf(storage::Database& database, const std::string& topic) {
  std::vector<std::string> frames;
  for (const wire::Body& frame : Must(database.Read(topic)))
    frames.emplace_back(frame.bytes.begin(), frame.bytes.end());
  return frames;
}

}  // namespace mirrorbus::test
