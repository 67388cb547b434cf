// Values too long to sit in a row.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "lib/state/ids.h"

namespace mirrorbus::state {

// A *shadow* stands for what a blob held before it was edited in place. It keeps only the blocks
// that were overwritten, and is filled in if anyone reads it.
class BlobPool {
 public:
  using Handle = uint32_t;  // 0 is none.

  Handle Add(Bytes bytes);
  // Moves a blob that has no shadow out of another pool, which may then only be dropped.
  Handle Adopt(BlobPool& from, Handle handle);
  size_t bytes() const { return bytes_ + (blobs_.size() - free_.size()) * sizeof(Blob); }
  void Free(Handle handle);
  Bytes Read(Handle handle) const;
  // Copies those of the bytes that the blob has, and does not fill in a shadow.
  std::vector<uint8_t> ReadPart(Handle handle, size_t offset, size_t size) const;
  // Call Preserve first if the blob has a shadow, and Recount after.
  std::vector<uint8_t>& Edit(Handle handle) { return blobs_[handle - 1].bytes; }
  void Recount(Handle handle);

  Handle AddShadow(Handle of);
  bool IsShadowOf(Handle shadow, Handle of) const;
  // Saves the blocks that overlap bytes [from, to) of the shadow's blob.
  void Preserve(Handle shadow, size_t from, size_t to);
  // Makes a shadow an ordinary blob.
  void Detach(Handle shadow);
  // Appends, in order, the bytes in which a shadow's blob now differs from it, growth included.
  void Differences(Handle shadow, std::vector<ByteRange>& out) const;

 private:
  struct Shadow {
    Handle of = 0;
    size_t size = 0;
    std::map<size_t, std::vector<uint8_t>> blocks;  // By offset.
    bool filled = false;
  };
  struct Blob {
    mutable std::vector<uint8_t> bytes;
    std::unique_ptr<Shadow> shadow;
    size_t counted = 0;
  };
  std::vector<Blob> blobs_;
  std::vector<Handle> free_;
  size_t bytes_ = 0;
};

}  // namespace mirrorbus::state
