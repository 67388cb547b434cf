// What topics want done to client sessions. A topic never touches a session itself.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "brokers/common/channel_id.h"
#include "brokers/common/refusals.h"
#include "lib/sync/receive/replica.h"
#include "lib/sync/send/sender.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::broker {
namespace effect {

struct PostNote {
  fb::NoteBodyUnion note;
  bool batched = false;  // It may wait for more notes to share its envelope.
};
struct EndChannel {
  absl::Status outcome;
  bool paused = false;  // The client may try again with another credential or token.
};
// Ends the channel, and counts and logs the refusal.
struct RefuseChannel {
  Refusal refusal;
};
// Counts and logs a refusal that leaves the channel open.
struct CountRefusal {
  Refusal refusal;
  std::string user;
};
// Has the client repeat its request to publish or remove the topic.
struct ReopenRequest {
  std::string topic;
};
// Has the client subscribe again: by a Reopen note, or else by ending its session.
struct ReopenSubscription {
  bool by_note = false;
};
// The channel's frames to the client come from this sender.
struct AttachSender {
  std::shared_ptr<sync::Sender> sender;
};
struct DetachSender {};
struct WakeSender {};
// The client's frames on the channel go to this replica.
struct AttachReplica {
  std::shared_ptr<sync::Replica> replica;
};
struct DetachReplica {};
struct WakeReplica {};
// Makes the session send a message now, even one with nothing in it.
struct Ping {};

}  // namespace effect

struct ChannelEffect {
  using Action =
      std::variant<effect::WakeSender, effect::PostNote, effect::EndChannel, effect::RefuseChannel,
                   effect::CountRefusal, effect::ReopenRequest, effect::ReopenSubscription,
                   effect::AttachSender, effect::DetachSender, effect::AttachReplica,
                   effect::DetachReplica, effect::WakeReplica, effect::Ping>;
  ChannelId id;
  Action action;
};

// The session side applies these in order, and clears them, before it next handles a note, steps a
// replica or sends. So they never pile up, and the source of a detached sender may be freed at
// once.
struct Effects {
  template <class Action>
  void Add(ChannelId id, Action action) {
    pending.push_back({id, std::move(action)});
  }
  // Fills in the note's channel.
  template <class Note>
  void Post(ChannelId id, Note note, bool batched = false) {
    note.channel = id.channel;
    Add(id, effect::PostNote{wire::Note(std::move(note)), batched});
  }
  void End(ChannelId id, absl::Status outcome, bool paused = false) {
    Add(id, effect::EndChannel{std::move(outcome), paused});
  }
  void Refuse(ChannelId id, Refusal refusal) { Add(id, effect::RefuseChannel{std::move(refusal)}); }
  void CountMalformed(ChannelId id, const absl::Status& cause, const std::string& user) {
    effect::CountRefusal count;
    count.refusal = {Reason::kMalformed, cause};
    count.user = user;
    Add(id, std::move(count));
  }

  // It keeps its capacity, so waking a sender allocates nothing.
  std::vector<ChannelEffect> pending;
};

}  // namespace mirrorbus::broker
