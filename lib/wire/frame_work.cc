// Estimates of how long frames take, by which a broker decides what to offload.
#include "lib/wire/frame.h"
#include "wire_generated.h"

namespace mirrorbus::wire {

size_t WorkOf(const Frame& frame) {
  const fb::Frame& in = *fb::GetFrame(frame.body.bytes.data());
  size_t work = frame.body.size() / kBytesPerWork;
  // Sections are not verified yet, so their bytes stand for their entities.
  if (in.sections() != nullptr) work += in.sections()->size() / 4;
  for (uint32_t i = 0; in.groups() != nullptr && i < in.groups()->size(); ++i) {
    const fb::Group& group = *in.groups()->Get(i);
    const size_t entities = group.ids() != nullptr ? group.ids()->size() / 2 : 0;
    work += entities * (group.kind() == fb::GroupKind::Fields ? 1 : kWorkPerWholeEntity) +
            group.expanded() / kBytesPerWork;
  }
  return work;
}

size_t WorkOf(const state::Store& store) {
  return store.entities() + store.MemoryBytes() / kBytesPerWork;
}

bool SetsView(const Frame& frame) {
  return fb::GetFrame(frame.body.bytes.data())->view() != nullptr;
}

}  // namespace mirrorbus::wire
