#include "lib/motion/input_replay.h"

#include "lib/rows/binding.h"
#include "lib/writes/collection_writer.h"

namespace mirrorbus::motion {

void ReplayInputs(const schema::TypePtr& type, const state::Store* store,
                  const detail::RowView& entity, std::span<const ReplayedInput> inputs,
                  const std::function<detail::RowView(const ReplayedInput&)>& decode,
                  const detail::ReplayRequest& request) {
  const EntityId id = entity.Id();
  // An entity that only a mutator has predicted is not one that an input could reach yet.
  if (inputs.empty() || id.slot >= state::kMaxSlots) return request.done(entity);
  const absl::Status never_fails;
  client::OpenEdits edits{.failure = never_fails};
  edits.draft =
      std::make_unique<state::Draft>(state::Origin{.types = {type},
                                                   .id_salt = store->origin().id_salt,
                                                   .authority = true,
                                                   .id_offsets = {store->IdOffsetOf(type->name)}},
                                     store->head.epoch);
  client::CollectionWriter writer(edits, type, 0);
  const detail::Binding& binding = writer.binding();
  uint8_t* copy =
      binding.table->Create({id.slot, id.generation - binding.id_salt}, entity.InCell());
  for (size_t field = 0; field < binding.places.size(); ++field)
    client::WriteField(binding, copy, field, entity.Stored(field));
  for (const ReplayedInput& input : inputs) {
    if (const detail::RowView row = decode(input); row.Exists())
      request.step(writer, id, input.which, row);
  }
  request.done({copy, &binding});
}

}  // namespace mirrorbus::motion
