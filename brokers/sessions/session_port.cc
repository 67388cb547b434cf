#include "brokers/sessions/session_port.h"

#include <utility>
#include <variant>

#include "schemas/invariant.h"

namespace mirrorbus::broker {
namespace {

struct EffectApplier {
  void operator()(effect::PostNote& post) const {
    session.link.Post(std::move(post.note));
    post.batched ? session.WakeSoon() : session.Wake();
  }
  void operator()(effect::EndChannel& end) const { session.End(channel, end.outcome, end.paused); }
  void operator()(effect::RefuseChannel& refuse) const { session.Refuse(channel, refuse.refusal); }
  void operator()(effect::CountRefusal& count) const {
    session.refusals.Record(count.refusal, count.user);
  }
  void operator()(effect::ReopenRequest& reopen) const {
    session.topics.erase(channel);
    session.recalled[channel] = std::move(reopen.topic);
    session.Post(fb::ReopenT{.channel = channel});
  }
  void operator()(effect::ReopenSubscription& reopen) const {
    session.topics.erase(channel);
    session.takeovers.erase(channel);
    reopen.by_note ? session.Post(fb::ReopenT{.channel = channel}) : session.Reset();
  }
  void operator()(effect::AttachSender& attach) const {
    session.link.AddSender(channel, std::move(attach.sender));
  }
  void operator()(effect::DetachSender) const { session.link.RemoveSender(channel); }
  void operator()(effect::WakeSender) const {
    session.link.WakeSender(channel);
    session.Wake();
  }
  void operator()(effect::AttachReplica& attach) const {
    session.replicas.Add(channel, std::move(attach.replica));
  }
  void operator()(effect::DetachReplica) const { session.replicas.Remove(channel); }
  void operator()(effect::WakeReplica) const {
    session.replicas.Wake(channel);
    session.Wake();
  }
  void operator()(effect::Ping) const {
    session.link.Ping();
    session.Wake();
  }

  ClientSession& session;
  uint32_t channel;
};

}  // namespace

void SessionPort::Add(ClientSession& session) {
  if (free_slots_.empty()) {
    free_slots_.push_back(slots_.size());
    slots_.push_back(nullptr);
  }
  session.slot = free_slots_.back();
  free_slots_.pop_back();
  slots_[session.slot] = &session;
}

void SessionPort::Remove(const ClientSession& session) {
  slots_[session.slot] = nullptr;
  free_slots_.push_back(session.slot);
}

ClientSession* SessionPort::Find(ChannelId id) const {
  ClientSession* session = slots_[id.slot];
  return session != nullptr && session->link.session() == id.session ? session : nullptr;
}

// A session closes its channels before it goes, so a topic asks only about one that is there.
const ClientSession& SessionPort::At(ChannelId id) const {
  MB_INVARIANT(Find(id) != nullptr);
  return *slots_[id.slot];
}

void SessionPort::ApplyEffects() {
  for (auto& [id, action] : effects.pending) {
    if (ClientSession* session = Find(id)) std::visit(EffectApplier{*session, id.channel}, action);
  }
  effects.pending.clear();
}

}  // namespace mirrorbus::broker
