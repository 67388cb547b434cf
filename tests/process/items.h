// The state that these tests replicate, with a plain record of it that owes nothing to mirrorbus.
#pragma once

#include <chrono>
#include <map>
#include <random>
#include <stdexcept>
#include <string>

#include "mirrorbus/bus.h"
#include "world_mirrorbus.h"

namespace mirrorbus::test {

using Clock = std::chrono::steady_clock;

inline void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Publishes Items. Failures are exceptions.
class Writer {
 public:
  Writer(Bus bus, std::string_view topic, const PublishOptions& options = {});

  // The note is made of random letters, so it cannot be compressed away.
  EntityId Put(const std::string& name, int64_t value, size_t note_bytes = 0);
  void Remove(const std::string& name);
  // Puts or removes one of a hundred names.
  void Churn();
  void Commit() { Check(publisher_.Commit()); }
  // Puts, and commits.
  EntityId Set(const std::string& name, int64_t value);

  // What was written, in the form of ContentsOf.
  std::string contents() const;
  Publisher* operator->() { return &publisher_; }
  PublishedCollection<world::Item>& items() { return publisher_.Collection<world::Item>(); }

 private:
  Publisher publisher_;
  std::map<std::string, std::string> written_;
  std::mt19937_64 random_;
};

// "a=1 b=2", by name. An item with a note has the note's hash after its value.
std::string ContentsOf(Mirror& mirror);

}  // namespace mirrorbus::test
