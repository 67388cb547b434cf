// The sessions' side of their boundary with topics: it applies the effects that topics have asked
// for, and answers their questions.
#pragma once

#include <cstdint>
#include <vector>

#include "brokers/sessions/client_session.h"
#include "brokers/topic/port/topic_context.h"

namespace mirrorbus::broker {

class SessionPort final : public SessionFacts {
 public:
  // Gives the session a slot, which it keeps until it has ended and closed all its channels.
  void Add(ClientSession& session);
  void Remove(const ClientSession& session);
  size_t sessions() const { return slots_.size() - free_slots_.size(); }
  const ClientSession& At(ChannelId id) const;
  ClientSession& InSlot(uint32_t slot) const { return *slots_[slot]; }

  const sync::Link& LinkOf(ChannelId id) const override { return At(id).link; }
  const LinkStats& LinkStatsOf(ChannelId id) const override { return At(id).replicas.link_stats; }
  bool ServesPrefix(ChannelId id) const override { return At(id).serves.contains(id.channel); }

  // Call it after calling into a topic, and before a session next handles a note, steps a replica
  // or sends. It calls no topic.
  void ApplyEffects();

  Effects effects;

 private:
  // Null if the session has gone.
  ClientSession* Find(ChannelId id) const;

  std::vector<ClientSession*> slots_;
  std::vector<uint32_t> free_slots_;
};

}  // namespace mirrorbus::broker
