// A topic's context with no sessions behind it, whose effects a test can read.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "brokers/topic/port/topic_context.h"

namespace mirrorbus::broker {

class TopicRig : public testing::Test, SessionFacts, wire::MessageSink {
 protected:
  static ChannelId Session(uint64_t number) { return {number, 1}; }

  // Takes the effects, and describes each as "session:what".
  std::string TakeEffects() {
    std::vector<std::string> lines;
    taken_ = std::exchange(effects_.pending, {});
    lines.reserve(taken_.size());
    for (const auto& [id, action] : taken_)
      lines.push_back(absl::StrCat(id.session, ":", NameOf(action)));
    return absl::StrJoin(lines, " ");
  }
  // Of the effects last taken.
  const fb::NoteBodyUnion& TakenNote(size_t place) const {
    return std::get<effect::PostNote>(taken_.at(place).action).note;
  }

  Time now_ = Time() + std::chrono::hours(1);
  BrokerOptions options_;
  sync::OffloaderSet offloaders_{nullptr, 0};
  ServingClock clock_{now_};
  Effects effects_;
  TopicContext context_{options_, false, 0, 1, now_, offloaders_, clock_, *this, effects_};

 private:
  static std::string NameOf(const ChannelEffect::Action& action) {
    if (const auto* post = std::get_if<effect::PostNote>(&action))
      return fb::EnumNameNoteBody(post->note.type);
    if (const auto* refuse = std::get_if<effect::RefuseChannel>(&action))
      return kReasonNames[static_cast<size_t>(refuse->refusal.reason)];
    if (std::holds_alternative<effect::EndChannel>(action)) return "end";
    if (std::holds_alternative<effect::ReopenRequest>(action)) return "reopen";
    if (std::holds_alternative<effect::AttachSender>(action)) return "+sender";
    if (std::holds_alternative<effect::DetachSender>(action)) return "-sender";
    if (std::holds_alternative<effect::AttachReplica>(action)) return "+replica";
    if (std::holds_alternative<effect::DetachReplica>(action)) return "-replica";
    return std::holds_alternative<effect::Ping>(action) ? "ping" : "other";
  }
  const sync::Link& LinkOf(ChannelId) const override { return idle_link_; }
  const LinkStats& LinkStatsOf(ChannelId) const override { return replicas_.link_stats; }
  bool ServesPrefix(ChannelId) const override { return true; }
  bool Send(const wire::Message&) override { return true; }

  sync::ReplicaSet replicas_;
  sync::Link idle_link_{1, std::chrono::seconds(1), *this, "", replicas_, now_};
  std::vector<ChannelEffect> taken_;
};

// A note as it is read from the wire.
template <class Table>
class Packed {
 public:
  explicit Packed(const typename Table::NativeTableType& note) {
    builder_.Finish(Table::Pack(builder_, &note));
  }
  const Table& operator*() const {
    return *flatbuffers::GetRoot<Table>(builder_.GetBufferPointer());
  }

 private:
  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace mirrorbus::broker
