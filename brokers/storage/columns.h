// How every database writes down a record or a prefix. See docs/reference/file-formats.md.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "brokers/storage/database.h"

namespace mirrorbus::storage {

inline std::span<const uint8_t> BytesOf(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

uint64_t FlagsOf(const TopicRecord& record);
std::string TypesOf(const TopicRecord& record);
uint64_t ChecksumOf(const TopicRecord& record);
uint64_t ChecksumOf(const Prefix& prefix);

// Sets what FlagsOf and TypesOf gave.
TopicRecord WithColumns(TopicRecord record, std::string_view types, uint64_t flags);

}  // namespace mirrorbus::storage
