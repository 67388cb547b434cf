#include "brokers/storage/columns.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

constexpr uint64_t kClaimedFlag = 1;
constexpr uint64_t kAdmitsFlag = 2;
// The checksum leaves this one out, so that a release that does not know it can open the topic.
constexpr uint64_t kPublishedFlag = 4;

}  // namespace

uint64_t FlagsOf(const TopicRecord& record) {
  return (record.claimed ? kClaimedFlag : 0) | (record.admits ? kAdmitsFlag : 0) |
         (record.published ? kPublishedFlag : 0);
}

std::string TypesOf(const TopicRecord& record) { return absl::StrJoin(record.types, "\n"); }

uint64_t ChecksumOf(const TopicRecord& record) {
  return state::Hash(BytesOf(absl::StrCat(
      record.name, "\n", record.epoch, " ", record.commit, " ", record.digest, " ", record.entities,
      " ", FlagsOf(record) & ~kPublishedFlag, "\n", TypesOf(record))));
}

uint64_t ChecksumOf(const Prefix& prefix) {
  return state::Hash(BytesOf(absl::StrCat(prefix.text, "\n", prefix.user)));
}

TopicRecord WithColumns(TopicRecord record, std::string_view types, uint64_t flags) {
  record.types = absl::StrSplit(Absl(types), '\n', absl::SkipEmpty());
  record.claimed = (flags & kClaimedFlag) != 0;
  record.admits = (flags & kAdmitsFlag) != 0;
  record.published = (flags & kPublishedFlag) != 0;
  return record;
}

}  // namespace mirrorbus::storage
