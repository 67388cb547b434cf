#include "lib/state/blob_pool.h"

#include <algorithm>
#include <utility>

#include "lib/state/hash.h"

namespace mirrorbus::state {

BlobPool::Handle BlobPool::Add(Bytes bytes) {
  if (free_.empty()) {
    blobs_.emplace_back();
    free_.push_back(blobs_.size());
  }
  const Handle handle = free_.back();
  free_.pop_back();
  Edit(handle).assign(bytes.begin(), bytes.end());
  Recount(handle);
  return handle;
}

BlobPool::Handle BlobPool::Adopt(BlobPool& from, Handle handle) {
  bytes_ += blobs_.emplace_back(std::move(from.blobs_[handle - 1])).counted;
  return blobs_.size();
}

void BlobPool::Recount(Handle handle) {
  Blob& blob = blobs_[handle - 1];
  bytes_ += blob.bytes.size() - std::exchange(blob.counted, blob.bytes.size());
}

void BlobPool::Free(Handle handle) {
  bytes_ -= blobs_[handle - 1].counted;
  blobs_[handle - 1] = {};
  free_.push_back(handle);
}

Bytes BlobPool::Read(Handle handle) const {
  const Blob& blob = blobs_[handle - 1];
  if (blob.shadow && !blob.shadow->filled) {
    blob.bytes = blobs_[blob.shadow->of - 1].bytes;
    blob.bytes.resize(blob.shadow->size);
    for (const auto& [offset, block] : blob.shadow->blocks) {
      std::copy(block.begin(), block.end(), blob.bytes.data() + offset);
    }
    blob.shadow->filled = true;
  }
  return blob.bytes;
}

std::vector<uint8_t> BlobPool::ReadPart(Handle handle, size_t offset, size_t size) const {
  const Shadow* shadow = blobs_[handle - 1].shadow.get();
  const Bytes held = PartOf(Read(shadow != nullptr ? shadow->of : handle), offset, size);
  std::vector<uint8_t> part(held.begin(), held.end());
  if (shadow == nullptr) return part;
  part.resize(std::min(size, shadow->size - std::min(offset, shadow->size)));
  for (auto block = shadow->blocks.lower_bound(offset - offset % kBlockBytes);
       block != shadow->blocks.end() && block->first < offset + part.size(); ++block) {
    const size_t from = std::max(offset, block->first);
    const Bytes saved = PartOf(block->second, from - block->first, offset + part.size() - from);
    std::copy(saved.begin(), saved.end(), part.data() + (from - offset));
  }
  return part;
}

BlobPool::Handle BlobPool::AddShadow(Handle of) {
  const Handle handle = Add({});
  blobs_[handle - 1].shadow = std::make_unique<Shadow>(Shadow{.of = of, .size = Read(of).size()});
  return handle;
}

bool BlobPool::IsShadowOf(Handle shadow, Handle of) const {
  return shadow != 0 && blobs_[shadow - 1].shadow && blobs_[shadow - 1].shadow->of == of;
}

void BlobPool::Preserve(Handle shadow, size_t from, size_t to) {
  Shadow& saved = *blobs_[shadow - 1].shadow;
  const Bytes now = Read(saved.of);
  for (size_t at = from - from % kBlockBytes; at < std::min(to, saved.size); at += kBlockBytes) {
    // A block that was cut off was saved then, so one that is not saved yet is still whole.
    const auto [block, added] = saved.blocks.try_emplace(at);
    if (added) block->second.assign(&now[at], now.data() + std::min(at + kBlockBytes, saved.size));
  }
}

void BlobPool::Detach(Handle shadow) {
  Read(shadow);
  blobs_[shadow - 1].shadow.reset();
}

void BlobPool::Differences(Handle shadow, std::vector<ByteRange>& out) const {
  const Shadow& saved = *blobs_[shadow - 1].shadow;
  const Bytes now = Read(saved.of);
  const auto add = [&out](size_t from, size_t to) {
    if (from < to) out.push_back({static_cast<uint32_t>(from), static_cast<uint32_t>(to - from)});
  };
  for (const auto& [offset, block] : saved.blocks) {
    size_t from = offset;
    size_t to = std::min(offset + block.size(), now.size());
    while (from < to && now[from] == block[from - offset]) ++from;
    while (from < to && now[to - 1] == block[to - 1 - offset]) --to;
    add(from, to);
  }
  add(saved.size, now.size());
}

}  // namespace mirrorbus::state
