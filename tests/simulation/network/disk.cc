#include "tests/simulation/network/disk.h"

#include "brokers/storage/compressed_frame.h"
#include "lib/wire/frame.h"

namespace mirrorbus::sim {

absl::StatusOr<storage::Catalog> Disk::List() {
  storage::Catalog catalog{.prefixes = prefixes_};
  for (const auto& [name, topic] : topics_) catalog.topics.push_back(topic.record);
  return catalog;
}

absl::StatusOr<std::vector<wire::Body>> Disk::Read(const std::string& topic) {
  const auto found = topics_.find(topic);
  return found == topics_.end() ? std::vector<wire::Body>() : found->second.frames;
}

absl::Status Disk::Commit(std::span<const storage::Write> writes) {
  if (health != Health::kFull) {
    for (const storage::Write& write : writes) Store(write);
  }
  if (health == Health::kSound) return absl::OkStatus();
  ++failures_;
  return absl::ResourceExhaustedError("the disk is full");
}

void Disk::Store(const storage::Write& write) {
  if (write.kind == storage::Write::Kind::kErase) {
    topics_.erase(write.record.name);
    return;
  }
  Stored& topic = topics_[write.record.name];
  if (write.kind == storage::Write::Kind::kReplace) {
    compactions_ += topic.record.epoch == write.record.epoch ? 1 : 0;
    topic.frames.clear();
  }
  topic.record = write.record;
  for (const wire::Body& frame : write.frames) {
    topic.frames.push_back(wire::Body::Copy(frame.bytes));
    topic.tick =
        wire::OpenFrame(storage::ExpandFrame(topic.frames.back()).value()).value().head.tick;
  }
}

absl::Status Disk::ChangePrefixes(std::span<const storage::Prefix> /*from*/,
                                  std::span<const storage::Prefix> prefixes) {
  prefixes_.assign(prefixes.begin(), prefixes.end());
  return absl::OkStatus();
}

uint64_t Disk::TickOf(const std::string& topic) const {
  const auto found = topics_.find(topic);
  return found == topics_.end() ? 0 : found->second.tick;
}

}  // namespace mirrorbus::sim
