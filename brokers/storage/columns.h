// How every database writes down a record or a prefix. See docs/reference/file-formats.md.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "brokers/storage/database.h"
#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {

inline constexpr uint64_t kClaimedFlag = 1;
inline constexpr uint64_t kAdmitsFlag = 2;
// The checksum leaves this one out, so that a release that does not know it can open the topic.
inline constexpr uint64_t kPublishedFlag = 4;

inline std::span<const uint8_t> BytesOf(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline uint64_t FlagsOf(const TopicRecord& record) {
  return (record.claimed ? kClaimedFlag : 0) | (record.admits ? kAdmitsFlag : 0) |
         (record.published ? kPublishedFlag : 0);
}

inline std::string TypesOf(const TopicRecord& record) { return absl::StrJoin(record.types, "\n"); }

inline uint64_t ChecksumOf(const TopicRecord& record) {
  return state::Hash(BytesOf(absl::StrCat(
      record.name, "\n", record.epoch, " ", record.commit, " ", record.digest, " ", record.entities,
      " ", FlagsOf(record) & ~kPublishedFlag, "\n", TypesOf(record))));
}

inline uint64_t ChecksumOf(const Prefix& prefix) {
  return state::Hash(BytesOf(absl::StrCat(prefix.text, "\n", prefix.user)));
}

// Sets what FlagsOf and TypesOf gave.
inline TopicRecord WithColumns(TopicRecord record, std::string_view types, uint64_t flags) {
  record.types = absl::StrSplit(Absl(types), '\n', absl::SkipEmpty());
  record.claimed = (flags & kClaimedFlag) != 0;
  record.admits = (flags & kAdmitsFlag) != 0;
  record.published = (flags & kPublishedFlag) != 0;
  return record;
}

}  // namespace mirrorbus::storage
