// Turns the lines that `pub` reads into a publisher's open edits.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "bindings/cli/json/json.h"
#include "bindings/cli/lines/backup.h"
#include "mirrorbus/detail/collection.h"
#include "mirrorbus/event.h"

namespace mirrorbus::cli {

// One line of input, which must be an object. An error says what it is instead.
absl::StatusOr<Json> ParseLine(std::string_view text, JsonDocument& document);

// The state at an unverified commit of a recording may be a mix of several.
enum class LineKind { kEdit, kNothingToRemove, kCommit, kUnverifiedCommit };

class LineApplier {
 public:
  struct Effect {
    LineKind kind = LineKind::kEdit;
    bool of_backup = false;
    // What a commit line gives. Committing is left to the caller.
    uint64_t tick = 0;
    std::optional<double> seconds;
  };

  using Emit = std::function<absl::Status(const schema::EntityType&, const detail::Record&,
                                          const EmitOptions&)>;

  // `restoring` is what the publisher was opened for. With no `emit`, events are refused.
  explicit LineApplier(const std::vector<detail::RowWriter*>& collections,
                       const Backup& restoring = {}, Emit emit = {});

  // A line that fails changes nothing.
  absl::StatusOr<Effect> Apply(std::string_view text) { return Take(text, true); }
  // Changes nothing, and finds the faults that do not depend on the topic's state.
  absl::StatusOr<Effect> Check(std::string_view text) { return Take(text, false); }

 private:
  struct InputCollection {
    detail::RowWriter* rows;
    // What the input calls each entity of a type with no key.
    absl::flat_hash_map<std::string, EntityId> names;
  };
  struct Edit;

  absl::StatusOr<Effect> Take(std::string_view text, bool write);
  absl::StatusOr<Effect> TakeEdit(Json line, Json action, bool write);
  absl::StatusOr<InputCollection*> CollectionOf(Json line);
  absl::Status Put(const Edit& edit);
  absl::Status Patch(const Edit& edit);
  absl::Status EmitEvent(const Edit& edit, Json line);
  absl::StatusOr<bool> Remove(const Edit& edit);

  std::vector<InputCollection> collections_;
  Backup restoring_;
  Emit emit_;
  JsonDocument document_;
  detail::Record record_;
};

}  // namespace mirrorbus::cli
