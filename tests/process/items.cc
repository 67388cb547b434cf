#include "tests/process/items.h"

#include <cstring>

namespace mirrorbus::test {
namespace {

std::string Describe(int64_t value, std::string_view note) {
  std::string text = std::to_string(value);
  if (!note.empty()) text.append("#").append(std::to_string(std::hash<std::string_view>{}(note)));
  return text;
}

std::string Join(const std::map<std::string, std::string>& items) {
  std::string text;
  for (const auto& [name, description] : items) {
    text.append(text.empty() ? "" : " ").append(name).append("=").append(description);
  }
  return text;
}

}  // namespace

Writer::Writer(Bus bus, std::string_view topic, const PublishOptions& options)
    : publisher_(bus.Publish<world::Item>(topic, options).value()) {}

EntityId Writer::Put(const std::string& name, int64_t value, size_t note_bytes) {
  std::string note(note_bytes, ' ');
  for (size_t at = 0; at + sizeof(uint64_t) <= note_bytes; at += sizeof(uint64_t)) {
    const uint64_t letters = (random_() & 0x3f3f3f3f3f3f3f3f) + 0x3030303030303030;
    std::memcpy(&note[at], &letters, sizeof letters);
  }
  written_[name] = Describe(value, note);
  return items().Put({.name = name, .value = value, .note = note}).value();
}

void Writer::Remove(const std::string& name) {
  written_.erase(name);
  items().Remove(name);
}

void Writer::Churn() {
  const std::string name = "churn" + std::to_string(random_() % 100);
  if (random_() % 4 == 0) {
    Remove(name);
  } else {
    Put(name, static_cast<int64_t>(random_()));
  }
}

EntityId Writer::Set(const std::string& name, int64_t value) {
  const EntityId id = Put(name, value);
  Commit();
  return id;
}

std::string Writer::contents() const { return Join(written_); }

std::string ContentsOf(Mirror& mirror) {
  std::map<std::string, std::string> items;
  for (const auto item : mirror.Collection<world::Item>()) {
    items[std::string(item.name())] += Describe(item.value(), item.note());
  }
  return Join(items);
}

}  // namespace mirrorbus::test
