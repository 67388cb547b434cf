// A descriptor, and then all that is done with a type that it gives.
#include <algorithm>
#include <memory>

#include "bank_mirrorbus.h"
#include "lib/dynamic/dynamic.h"
#include "lib/state/store.h"
#include "schemas/generator/parse/parse_schema.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/zoo.h"

namespace mirrorbus::fuzz {
namespace {

const std::vector<schema::TypePtr>& KnownTypes() {
  static const std::vector<schema::TypePtr> known = [] {
    std::vector<schema::TypePtr> types = dynamic::MapTypes();
    types.insert(types.end(), ZooTypes().begin(), ZooTypes().end());
    types.push_back(schema::ReadDescriptor(Traits<bank::Account>::Descriptor()).value());
    // This type has quaternions.
    types.push_back(
        schema::ParseSchema(MIRRORBUS_TESTS "/unit/schema/fbs/rig.fbs").value().types[0]);
    return types;
  }();
  return known;
}

void CheckAgainst(const schema::EntityType& ours, const schema::EntityType& theirs) {
  const bool compatible = schema::CheckCompatible(ours, theirs).ok();
  Promise(compatible == schema::CheckCompatible(theirs, ours).ok(), "compatibility is mutual");
  if (!compatible) return;
  const absl::StatusOr<schema::TypePtr> merged = schema::MergeTypes(ours, theirs);
  Promise(!merged.ok() || schema::ReadDescriptor((*merged)->descriptor).ok(),
          "a merged type can travel");
}

bool RunDescriptors(InputView input) {
  const absl::StatusOr<schema::TypePtr> read = schema::ReadDescriptor(input);
  if (!read.ok()) return false;
  const schema::EntityType& type = **read;
  const absl::StatusOr<schema::TypePtr> again = schema::ReadDescriptor(type.descriptor);
  Promise(again.ok() && (*again)->descriptor == type.descriptor, "a type has one canonical form");
  Promise(schema::CheckCompatible(type, **again).ok(), "a type is compatible with itself");
  for (const schema::TypePtr& known : KnownTypes()) {
    if (known->name == type.name) CheckAgainst(*known, type);
  }
  for (const schema::Field& field : type.fields) schema::Describe(type, field);
  if (!state::CheckTypes({*read}).ok()) return false;
  state::Table table(*read, 0);
  const uint8_t* row = table.Create({0, 1}, 0);
  Examine(type, [&](size_t field) { return table.Read(row, field); });
  return true;
}

std::vector<Input> DescriptorsSeeds() {
  std::vector<Input> seeds;
  for (const schema::TypePtr& type : KnownTypes()) seeds.push_back(type->descriptor);
  return seeds;
}

}  // namespace

Target DescriptorsTarget() { return {DescriptorsSeeds, RunDescriptors}; }

}  // namespace mirrorbus::fuzz
