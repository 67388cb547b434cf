// Sends a topic's authority what it must know of the subscribers: which clients are present, their
// inputs, the cells that they view, and the quality of their links.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "brokers/topic/port/topic_context.h"
#include "brokers/topic/subscribers/subscription.h"
#include "lib/wire/log_entry.h"

namespace mirrorbus::broker {

// Unless both of these hold, inputs are dropped. The authority asks for them when it sees the gap.
inline bool HasRoomForInputs(const sync::Link& link) {
  return link.notes_unread() < 4096 && link.note_bytes_unread() < size_t{16} << 20;
}
inline bool FitsInANote(const fb::Inputs& inputs) {
  return wire::EntriesOf(inputs).size() <= wire::kMaxEntriesBytes &&
         wire::CountDeadlines(inputs) <= wire::kLogWindow &&
         wire::Text(inputs.refusal()).size() <= wire::kMaxEntriesBytes;
}

class AuthorityNotifier {
 public:
  using Clients = std::map<ClientId, const Subscription*>;

  explicit AuthorityNotifier(const TopicContext& context) : context_(context) {}

  uint64_t inputs_dropped() const { return inputs_dropped_; }
  // There is an authority, and it has few enough notes unread to be sent those that can wait.
  bool keeps_up() const;

  // A new authority is sent all the clients now, and all the viewed cells by SendViewed.
  void SetAuthority(std::optional<ChannelId> authority, const Clients& clients);
  void SendPresence(const Subscription& subscription, fb::ClientState state) const;
  // Sends the cells that have become viewed, or unviewed. `index_busy` if a step has the entries.
  void SendViewed(CellIndex& index, bool index_busy);
  void SendLinks(std::vector<fb::ClientLink> links) const;
  void ForwardInputs(const Subscription& subscription, const fb::Inputs& inputs);

 private:
  void PostViewed(const std::map<Cell, bool>& cells, bool afresh) const;

  const TopicContext& context_;
  std::optional<ChannelId> authority_;
  bool all_viewed_due_ = false;
  uint64_t inputs_dropped_ = 0;
};

}  // namespace mirrorbus::broker
