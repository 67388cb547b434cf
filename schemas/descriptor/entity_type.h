// What a process knows about an entity type, whether it came from a .fbs file or from the network.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mirrorbus::schema {

// How the store holds a field. All but kFixed may be absent, which differs from empty.
enum class Storage : uint8_t {
  kFixed,   // Always `size` bytes: scalars, enums and structs, optional or quantised ones too.
  kString,  // The string's bytes.
  kVector,  // Packed elements of `size` bytes each.
  kNested,  // Anything else, in the nested encoding.
};

struct Field {
  std::string name;
  uint16_t id = 0;
  Storage storage = Storage::kFixed;
  uint32_t size = 0;
  // The stored form of the default: `size` bytes for kFixed, otherwise absent unless declared.
  std::optional<std::vector<uint8_t>> default_value;
};

struct EntityType {
  std::string name;           // With its namespace: "game.Player".
  std::vector<Field> fields;  // The fields that hold a value, in order of id.
  std::optional<size_t> key;  // An index into `fields`.
  // The canonical bytes that ReadDescriptor turns into this type.
  std::vector<uint8_t> descriptor;
};

using TypePtr = std::shared_ptr<const EntityType>;

// Checks untrusted bytes, at any alignment.
absl::StatusOr<TypePtr> ReadDescriptor(std::span<const uint8_t> descriptor);

// Whether programs built with the two types can read each other. An error names the type, each
// field at fault and both of its definitions.
absl::Status CheckCompatible(const EntityType& ours, const EntityType& theirs);

// `ours`, plus whatever only `theirs` holds, so that values of both fit. Needs CheckCompatible.
absl::StatusOr<TypePtr> MergeTypes(const EntityType& ours, const EntityType& theirs);

// Checks an untrusted value of a kNested field, within bounds and to a limited depth.
absl::Status CheckNested(const EntityType& type, const Field& field,
                         std::span<const uint8_t> value);

}  // namespace mirrorbus::schema
