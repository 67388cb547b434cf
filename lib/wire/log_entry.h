// An input or a mutation, as an Inputs note carries it. Brokers pass these on unopened.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "lib/wire/columns.h"
#include "wire_generated.h"

namespace mirrorbus::wire {

// How many entries a client may send beyond the last that its record confirms.
inline constexpr size_t kLogWindow = 1024;
// The most that the entries of one note may take.
inline constexpr size_t kMaxEntriesBytes = size_t{32} << 10;

struct LogEntry {
  bool mutation = false;
  std::string_view name;  // Of the input's type, or of the mutator.
  Bytes fields;

  template <class Buffer>
  void AppendTo(Buffer& out) const {
    const size_t start = out.size();
    out.resize(start + 2 * kMaxVarintBytes + name.size() + fields.size());
    uint8_t* at = PutVarint(out.data() + start, 2 * name.size() + (mutation ? 1 : 0));
    at = PutVarint(std::copy(name.begin(), name.end(), at), fields.size());
    out.resize(std::copy(fields.begin(), fields.end(), at) - out.data());
  }

  // Takes the first entry from untrusted bytes. False if there is no whole one.
  bool Read(Bytes& bytes) {
    Cursor cursor(bytes);
    const uint32_t tag = cursor.Varint();
    const Bytes text = cursor.Take(tag / 2);
    fields = cursor.Take(cursor.Varint());
    if (!cursor.ok()) return false;
    mutation = tag % 2 != 0;
    name = {reinterpret_cast<const char*>(text.data()), text.size()};
    bytes = cursor.rest();
    return true;
  }
};

inline Bytes EntriesOf(const fb::Inputs& inputs) {
  const auto* entries = inputs.entries();
  return entries != nullptr ? Bytes(entries->data(), entries->size()) : Bytes();
}

inline size_t CountEntries(const fb::Inputs& inputs) {
  size_t count = 0;
  LogEntry entry;
  for (Bytes rest = EntriesOf(inputs); entry.Read(rest);) ++count;
  return count;
}

inline size_t CountDeadlines(const fb::Inputs& inputs) {
  return inputs.deadlines() != nullptr ? inputs.deadlines()->size() : 0;
}

// Copies a note, but not its channel or user. The generated UnPack would copy byte by byte.
inline fb::InputsT CopyOf(const fb::Inputs& inputs) {
  const Bytes entries = EntriesOf(inputs);
  fb::InputsT copy{.client = inputs.client(),
                   .log = inputs.log(),
                   .first = inputs.first(),
                   .entries = {entries.begin(), entries.end()},
                   .acked = inputs.acked(),
                   .round = inputs.round(),
                   .deadlines = std::vector<int64_t>(CountDeadlines(inputs)),
                   .epoch = inputs.epoch(),
                   .wants_clock = inputs.wants_clock(),
                   .last = inputs.last(),
                   .refusal = flatbuffers::GetString(inputs.refusal())};
  // The deadlines may be misaligned.
  for (size_t i = 0; i < copy.deadlines.size(); ++i)
    copy.deadlines[i] = state::Load<int64_t>(inputs.deadlines()->Data() + i * sizeof(int64_t));
  return copy;
}

}  // namespace mirrorbus::wire
