// Builds the type that holds the values of two compatible ones.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schemas/descriptor/entity_type.h"
#include "schemas/descriptor/layout.h"
#include "schemas/status_macros.h"

namespace mirrorbus::schema {
namespace {

// Numbers pairs of definitions, ours and theirs, as they are first met. -1 is one that a side
// lacks.
class Pairs {
 public:
  using Pair = std::pair<int32_t, int32_t>;

  int32_t IndexOf(int32_t ours, int32_t theirs) {
    const auto [entry, added] =
        indices_.emplace(Pair(ours, theirs), static_cast<int32_t>(pairs_.size()));
    if (added) pairs_.push_back(entry->first);
    return entry->second;
  }
  size_t size() const { return pairs_.size(); }
  Pair operator[](size_t index) const { return pairs_[index]; }

 private:
  std::map<Pair, int32_t> indices_;
  std::vector<Pair> pairs_;
};

// A rename on one side can leave two fields or values with one name; the later one gives way.
template <class Named>
void MakeNamesUnique(std::vector<Named>& items) {
  std::set<std::string> taken;
  for (Named& item : items) {
    while (!taken.insert(item.name).second) item.name += "_";
  }
}

class Merger {
 public:
  Merger(const EntityType& ours, const EntityType& theirs) : ours_(ours), theirs_(theirs) {}

  absl::StatusOr<TypePtr> Merge() {
    EntityType merged;
    composites_.IndexOf(0, 0);
    for (size_t i = 0; i < composites_.size(); ++i) {
      if (std::max(composites_.size(), enums_.size()) > kMaxDefinitions || parts_ > kMaxParts) {
        return TooLarge();
      }
      merged.composites.push_back(MergeComposites(composites_[i]));
    }
    for (size_t i = 0; i < enums_.size(); ++i) {
      if (parts_ > kMaxParts) return TooLarge();
      merged.enums.push_back(MergeEnums(enums_[i]));
    }
    if (!added_) return std::make_shared<const EntityType>(ours_);
    merged.file_identifier = ours_.file_identifier;
    if (ours_.key) {
      const Composite& table = merged.composites[0];
      merged.key = table.FindField(ours_.fields[*ours_.key].id) - table.fields.data();
    }
    return BuildType(merged);
  }

 private:
  // Fields and enum values. No descriptor has room for more.
  static constexpr size_t kMaxParts = size_t{1} << 18;

  absl::Status TooLarge() const {
    return absl::ResourceExhaustedError(
        absl::StrCat("the two versions of ", ours_.name, " are too large to merge"));
  }

  Composite MergeComposites(Pairs::Pair pair) {
    static const Composite& kNone = *new Composite;  // Threads may outlive other statics.
    const Composite& a = pair.first < 0 ? kNone : ours_.composites[pair.first];
    const Composite& b = pair.second < 0 ? kNone : theirs_.composites[pair.second];
    Composite merged = pair.first < 0 ? b : a;
    merged.fields = a.fields;
    for (const Field& field : b.fields) {
      if (a.FindField(field.id) != nullptr) continue;
      added_ = true;
      merged.fields.push_back(field);
      const auto retired =
          std::ranges::lower_bound(a.deprecated, field.id, {}, &DeprecatedField::id);
      if (retired != a.deprecated.end() && retired->id == field.id) {
        merged.fields.back().name = retired->name;
      }
    }
    MakeNamesUnique(merged.fields);
    std::ranges::sort(merged.fields, {}, &Field::id);
    for (Field& field : merged.fields) {
      const Field* theirs = b.FindField(field.id);
      Link(field, a.FindField(field.id), theirs);
      if (theirs == nullptr || !theirs->may_be_absent || field.may_be_absent) continue;
      added_ = field.may_be_absent = true;
      field.required = false;
    }

    std::map<uint16_t, DeprecatedField> deprecated;
    for (const Composite* side : {&a, &b}) {
      for (const DeprecatedField& field : side->deprecated) deprecated.emplace(field.id, field);
    }
    merged.deprecated.clear();
    for (const auto& entry : deprecated) merged.deprecated.push_back(entry.second);
    parts_ += merged.fields.size() + merged.deprecated.size();
    return merged;
  }

  // Points a field at the merged definitions.
  void Link(Field& field, const Field* ours, const Field* theirs) {
    if (field.type.index >= 0) {
      field.type.index = (field.type.is_enum() ? enums_ : composites_)
                             .IndexOf(ours != nullptr ? ours->type.index : -1,
                                      theirs != nullptr ? theirs->type.index : -1);
    }
    // A nested FlatBuffer is only bytes here, so its versions were never compared.
    if (field.nested_root >= 0) {
      field.nested_root = ours != nullptr ? composites_.IndexOf(field.nested_root, -1)
                                          : composites_.IndexOf(-1, field.nested_root);
    }
  }

  Enum MergeEnums(Pairs::Pair pair) {
    Enum merged = pair.first < 0 ? theirs_.enums[pair.second] : ours_.enums[pair.first];
    if (pair.first >= 0 && pair.second >= 0) {
      std::set<int64_t> known;
      for (const EnumValue& value : merged.values) known.insert(value.value);
      for (const EnumValue& value : theirs_.enums[pair.second].values) {
        if (known.contains(value.value)) continue;
        added_ = true;
        merged.values.push_back(value);
      }
      MakeNamesUnique(merged.values);
    }
    parts_ += merged.values.size();
    return merged;
  }

  const EntityType& ours_;
  const EntityType& theirs_;
  Pairs composites_;
  Pairs enums_;
  size_t parts_ = 0;
  bool added_ = false;
};

}  // namespace

absl::StatusOr<TypePtr> MergeTypes(const EntityType& ours, const EntityType& theirs) {
  MB_RETURN_IF_ERROR(CheckCompatible(ours, theirs));
  return Merger(ours, theirs).Merge();
}

}  // namespace mirrorbus::schema
