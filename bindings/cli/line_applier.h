// Turns the lines that `pub` reads into a publisher's open edits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "bindings/cli/json.h"
#include "mirrorbus/detail/collection.h"

namespace mirrorbus::cli {

class LineApplier {
 public:
  struct Effect {
    enum class Kind { kEdit, kNothingToRemove, kCommit };
    Kind kind = Kind::kEdit;
    // What a commit line gives. Committing is left to the caller.
    uint64_t tick = 0;
    std::optional<double> seconds;
  };

  explicit LineApplier(const std::vector<detail::RowWriter*>& collections);

  // A line that fails changes nothing.
  absl::StatusOr<Effect> Apply(std::string_view text);

 private:
  struct Collection {
    detail::RowWriter* rows;
    // What the input calls each entity of a type with no key.
    absl::flat_hash_map<std::string, EntityId> names;
  };
  struct Edit;

  absl::StatusOr<Collection*> CollectionOf(Json line);
  absl::Status Put(const Edit& edit);
  absl::Status Patch(const Edit& edit);
  absl::StatusOr<bool> Remove(const Edit& edit);

  std::vector<Collection> collections_;
  JsonDocument document_;
  detail::Record record_;
};

}  // namespace mirrorbus::cli
