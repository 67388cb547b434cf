// Takes each message to its session, holds it to the limits, and takes each request in it to the
// topic, prefix or listing that it is about.
#pragma once

#include "brokers/directory/reporter.h"
#include "brokers/server/session_channels.h"
#include "brokers/sessions/session_admission.h"

namespace mirrorbus::broker {

struct RequestRouter {
  // It only queues what follows from the message: the sessions and topics still need processing.
  void Receive(const wire::Message& message, Time now);

  const BrokerContext& context;
  const Placement& placement;
  SessionPort& port;
  SessionTable& sessions;
  SessionAdmission& admission;
  SessionChannels& channels;
  TopicRegistry& topics;
  PrefixRegistry& prefixes;
  FanOutTable& fan_outs;
  TopicDirectory& directory;
  const Reporter& reporter;
  GroupCommitTimer& group_commit;
  wire::EnvelopeReader reader;

 private:
  class NoteHandler;

  const Limits& limits() const { return context.options.limits; }
  bool WithinLimits(ClientSession& session, const fb::Envelope& envelope,
                    const wire::Message& message, Time now);
  void OnNote(ClientSession& session, const fb::Note& note, Time now);
  void OnSubscribe(ClientSession& session, const fb::Subscribe& note, Time now);
  void OnRenew(ClientSession& session, const fb::Renew& note, Time now);
  void OnVerdict(ClientSession& session, const fb::Verdict& note);
  void OnView(ClientSession& session, const fb::View& note);
  void OnInputs(ClientSession& session, const fb::Inputs& note, Time now);
  void OnPublish(ClientSession& session, const fb::Publish& note, Time now);
  void OnRemove(ClientSession& session, const fb::Remove& note, Time now);
  void OnServe(ClientSession& session, const fb::Serve& note, Time now);
  bool AuthorityIsSwamped(const Topic& topic) const;
  bool RefuseIfSwamped(Topic& topic, ChannelId id, size_t added_bytes);
};

}  // namespace mirrorbus::broker
