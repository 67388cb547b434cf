// Keeps a crowd's frames back until the broker has made them all.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "lib/wire/message.h"

namespace mirrorbus::broker {

// Each send wakes other threads, which on busy cores take the cache from the one that makes frames.
// So the later pieces of a turn wait for its end. Each peer's messages keep their order. Other
// messages never wait, so they still show at once that a peer has gone.
class HeldPieces final : public wire::MessageSink {
 public:
  static constexpr size_t kSentAtOnce = 64;  // The pieces of a turn that do not wait.
  static constexpr size_t kMostHeld = 1024;  // With this many, they go before the turn ends.

  explicit HeldPieces(wire::MessageSink& network) : network_(network) {}

  bool Send(const wire::Message& message) override {
    const std::hash<std::string_view> hash;
    if (message.piece.owner == nullptr || ++pieces_ <= kSentAtOnce) {
      if (!held_.empty() && routes_.contains(hash(message.route))) Release();
      return network_.Send(message);
    }
    routes_.insert(hash(message.route));
    held_.push_back({std::string(message.route), message.envelope.size(), message.piece});
    envelopes_.insert(envelopes_.end(), message.envelope.begin(), message.envelope.end());
    if (held_.size() == kMostHeld) Release();
    return true;
  }

  void EndTurn() {
    pieces_ = 0;
    if (!held_.empty()) Release();
  }

 private:
  struct HeldPiece {
    std::string route;
    size_t envelope_size;
    wire::Body piece;
  };

  void Release() {
    const uint8_t* envelope = envelopes_.data();
    for (HeldPiece& held : held_) {
      network_.Send({held.route, {envelope, held.envelope_size}, std::move(held.piece)});
      envelope += held.envelope_size;
    }
    held_.clear();
    envelopes_.clear();
    routes_.erase(routes_.begin(), routes_.end());  // Unlike clear(), this keeps the memory.
  }

  wire::MessageSink& network_;
  size_t pieces_ = 0;  // In this turn.
  std::vector<HeldPiece> held_;
  std::vector<uint8_t> envelopes_;      // Those of `held_`, end to end.
  absl::flat_hash_set<size_t> routes_;  // Their routes' hashes. A clash only sends them sooner.
};

}  // namespace mirrorbus::broker
