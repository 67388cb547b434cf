// Opens and closes the channels of sessions, and checks that each has the right that it needs.
#pragma once

#include <optional>
#include <string_view>

#include "brokers/directory/topic_directory.h"
#include "brokers/sessions/session_table.h"

namespace mirrorbus::broker {

// Whenever one of its methods gives nothing, false or null, it has refused the channel.
class SessionChannels final : public SessionTable::ChannelCloser {
 public:
  struct Parts {
    const BrokerContext& context;
    const Placement& placement;
    SessionPort& port;
    TopicRegistry& topics;
    PrefixRegistry& prefixes;
    TopicScans& scans;
    FanOutTable& fan_outs;
    TopicDirectory& directory;
  };

  explicit SessionChannels(Parts parts) : parts_(parts) {}

  // Closes the note's channel if it was open, and finds on whose behalf it is opened now.
  template <class Note>
  std::optional<Requester> RequesterOf(ClientSession& session, const Note& note, Time now,
                                       bool local = false) {
    Close(session, note.channel(), {});
    if (note.via() == nullptr || note.via()->size() == 0) return Requester{session.login.principal};
    absl::StatusOr<Requester> relayed = ReadRelayed(
        session, wire::Text(note.user()), wire::Text(note.claims()), *note.via(), local, now);
    if (relayed.ok()) return *std::move(relayed);
    session.Refuse(note.channel(), {Reason::kMalformed, relayed.status()});
    return std::nullopt;
  }
  // Whether limits.channels leaves room for the channel, which must be closed.
  bool HasRoom(ClientSession& session, uint32_t channel, bool takeover = false) const;
  bool CheckRight(ClientSession& session, uint32_t channel, const Requester& requester, Right right,
                  std::string_view topic) const;
  // Makes both checks, loads the topic, and ties the channel to it.
  Topic* Join(ClientSession& session, uint32_t channel, const Requester& requester, Right right,
              std::string_view name, Time now, bool takeover = false);
  absl::Status MayServe(const ClientSession& session, const Requester& requester,
                        std::string_view prefix) const;

  void Close(ClientSession& session, uint32_t channel, CloseTerms terms) override;
  void OnSessionEnded(ClientSession& session) override;
  // Ends the channels that the policy no longer allows.
  void RecheckRights();

  // When a request last came back to this broker after going round a loop of relays.
  Time loop_seen() const { return loop_seen_; }

 private:
  absl::StatusOr<Requester> ReadRelayed(const ClientSession& session, std::string_view user,
                                        std::string_view claims,
                                        const flatbuffers::Vector<uint32_t>& via, bool local,
                                        Time now);
  std::optional<Refusal> Forbidden(const ClientSession& session, const Requester& requester,
                                   Right right, std::string_view topic) const;

  const Parts parts_;
  Time loop_seen_ = Time::min();
};

}  // namespace mirrorbus::broker
