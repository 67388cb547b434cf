// Decides whether two versions of a type can read each other.
#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "schemas/descriptor/entity_type.h"
#include "schemas/descriptor/layout.h"

namespace mirrorbus::schema {
namespace {

constexpr size_t kMaxFaults = 20;
// Two made-up descriptors could otherwise pair every type of one with every type of the other.
constexpr size_t kMaxComparisons = size_t{1} << 20;

bool IsDeprecated(const Composite& table, uint16_t id) {
  return std::ranges::binary_search(table.deprecated, id, {}, &DeprecatedField::id);
}

std::map<std::string_view, uint16_t> IdsByName(const Composite& composite) {
  std::map<std::string_view, uint16_t> ids;
  for (const Field& field : composite.fields) ids.emplace(field.name, field.id);
  for (const DeprecatedField& field : composite.deprecated) ids.emplace(field.name, field.id);
  return ids;
}

// The union whose tag takes this id in a FlatBuffer.
const Field* UnionTaggedAt(const Composite& table, uint16_t id) {
  const Field* next = table.FindField(id + 1);
  return next != nullptr && next->type.kind == Kind::kUnion ? next : nullptr;
}

bool SameShape(const Type& a, const Type& b) {
  return a.kind == b.kind && a.is_enum() == b.is_enum() && a.vector == b.vector &&
         a.array_length == b.array_length && a.optional == b.optional;
}

std::string DescribeAt(const EntityType& entity, const Composite& owner, uint16_t id) {
  if (const Field* field = owner.FindField(id)) return Describe(entity, *field);
  const auto field = std::ranges::find(owner.deprecated, id, &DeprecatedField::id);
  return absl::StrCat(field->name, " (id: ", id, ", deprecated)");
}

std::string DescribeKey(const EntityType& entity) {
  return entity.key ? Describe(entity, entity.fields[*entity.key]) : "no key";
}

std::string DescribeStruct(const EntityType& entity, const Composite& layout) {
  std::string text = layout.name + " {";
  for (const Field& member : layout.fields) {
    absl::StrAppend(&text, " ", member.name, ":", Describe(entity, member.type), ";");
  }
  return absl::StrCat(text, " } of ", layout.size, " bytes, aligned to ", layout.alignment);
}

class TypeComparison {
 public:
  TypeComparison(const EntityType& ours, const EntityType& theirs) : ours_(ours), theirs_(theirs) {}

  std::vector<std::string> Faults() && {
    const auto key_id = [](const EntityType& type) {
      return type.key ? type.fields[*type.key].id : -1;
    };
    if (key_id(ours_) != key_id(theirs_)) {
      Report(ours_.name, "the key", DescribeKey(ours_), DescribeKey(theirs_));
    }
    // The entity is not marked as seen: if it also nests, its defaults then matter.
    CompareFields(ours_.composites[0], theirs_.composites[0], /*nested=*/false);
    for (; !pending_.empty() && faults_.size() < kMaxFaults; pending_.pop_front()) {
      if (comparisons_ > kMaxComparisons) {
        faults_.emplace_back("its types pair up in too many ways to compare");
        break;
      }
      Compare(pending_.front());
    }
    return std::move(faults_);
  }

 private:
  // Two fields whose enums or composites are still to be compared.
  struct Pair {
    const Composite* owner;
    const Field* ours;
    const Field* theirs;

    std::string where() const { return owner->name + "." + ours->name; }
  };

  void Report(const std::string& where, const char* what, const std::string& ours,
              const std::string& theirs) {
    std::string fault =
        absl::StrCat(where, ": ", what, " differs: `", ours, "` against `", theirs, "`");
    if (faults_.size() < kMaxFaults && std::ranges::find(faults_, fault) == faults_.end()) {
      faults_.push_back(std::move(fault));
    }
  }

  void Report(const Pair& pair, const char* what) {
    Report(pair.where(), what, Describe(ours_, *pair.ours), Describe(theirs_, *pair.theirs));
  }

  void Compare(const Pair& pair) {
    if (pair.ours->type.is_enum()) return CompareEnums(pair);
    const Composite& a = ours_.CompositeOf(pair.ours->type);
    const Composite& b = theirs_.CompositeOf(pair.theirs->type);
    if (a.kind == Kind::kStruct &&
        (a.size != b.size || a.alignment != b.alignment || a.fields.size() != b.fields.size())) {
      return Report(pair.where(), "the struct", DescribeStruct(ours_, a),
                    DescribeStruct(theirs_, b));
    }
    if (a.tag_kind != b.tag_kind) return Report(pair, "the union's underlying type");
    CompareFields(a, b, /*nested=*/true);
  }

  void CompareEnums(const Pair& pair) {
    const Enum& a = ours_.EnumOf(pair.ours->type);
    const Enum& b = theirs_.EnumOf(pair.theirs->type);
    comparisons_ += a.values.size() + b.values.size();
    if (a.bit_flags != b.bit_flags) {
      const auto describe = [](const Enum& e) {
        return e.name + (e.bit_flags ? " (bit_flags)" : "");
      };
      return Report(pair.where(), "the enum", describe(a), describe(b));
    }
    std::map<std::string_view, int64_t> numbers;
    for (const EnumValue& value : b.values) numbers.emplace(value.name, value.value);
    for (const EnumValue& value : a.values) {
      const auto other = numbers.find(value.name);
      if (other == numbers.end() || other->second == value.value) continue;
      Report(pair.where(), "a value of the enum",
             absl::StrCat(a.name, ".", value.name, " = ", value.value),
             absl::StrCat(b.name, ".", value.name, " = ", other->second));
    }
  }

  void CompareFields(const Composite& a, const Composite& b, bool nested) {
    comparisons_ += a.fields.size() + b.fields.size() + a.deprecated.size() + b.deprecated.size();
    CompareIds(a, b);
    for (const Field& field : a.fields) {
      const Field* other = b.FindField(field.id);
      if (other == nullptr) other = UnionTaggedAt(b, field.id);
      if (other == nullptr && field.type.kind == Kind::kUnion) other = b.FindField(field.id - 1);
      if (other != nullptr) CompareField({&a, &field, other}, nested);
    }
  }

  // A name that moved is nearly always a field that was inserted, removed or reordered. The one
  // exception is a new field that takes over the name of a deprecated one.
  void CompareIds(const Composite& a, const Composite& b) {
    const auto their_ids = IdsByName(b);
    for (const auto& [name, id] : IdsByName(a)) {
      const auto other = their_ids.find(name);
      if (other == their_ids.end() || other->second == id) continue;
      if (id < other->second ? IsDeprecated(b, id) : IsDeprecated(a, other->second)) continue;
      Report(a.name + "." + std::string(name), "the id", DescribeAt(ours_, a, id),
             DescribeAt(theirs_, b, other->second));
    }
  }

  void CompareField(const Pair& pair, bool nested) {
    const Type& a = pair.ours->type;
    const Type& b = pair.theirs->type;
    if (pair.ours->id != pair.theirs->id)
      return Report(pair, "the use of an id (a union takes two)");
    if (pair.ours->wide_tag != pair.theirs->wide_tag) {
      return Report(pair.where(), "the number", absl::StrCat(pair.ours->member_number()),
                    absl::StrCat(pair.theirs->member_number()));
    }
    if (!SameShape(a, b)) {
      const bool only_width = a.is_enum() && b.is_enum() && a.kind != b.kind;
      return Report(pair, only_width ? "the enum's underlying type" : "the type");
    }
    if (a.quantiser != b.quantiser) return Report(pair, "the quantisation");
    if (nested && !HasImpliedDefault(a) && pair.ours->default_value != pair.theirs->default_value) {
      Report(pair, "the default, which a nested table does not send,");
    }
    if (a.index >= 0 && seen_.emplace(a.is_enum(), a.index, b.index).second) {
      pending_.push_back(pair);
    }
  }

  const EntityType& ours_;
  const EntityType& theirs_;
  std::set<std::tuple<bool, int32_t, int32_t>> seen_;
  std::deque<Pair> pending_;
  size_t comparisons_ = 0;
  std::vector<std::string> faults_;
};

}  // namespace

absl::Status CheckCompatible(const EntityType& ours, const EntityType& theirs) {
  if (ours.name != theirs.name) {
    return absl::FailedPreconditionError(
        absl::StrCat(ours.name, " and ", theirs.name, " are different types"));
  }
  if (ours.descriptor == theirs.descriptor) return absl::OkStatus();
  const std::vector<std::string> faults = TypeComparison(ours, theirs).Faults();
  if (faults.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "two versions of ", ours.name, " are incompatible: ", absl::StrJoin(faults, "; ")));
}

}  // namespace mirrorbus::schema
