// Who gets a session, and keeps it: hellos, tokens, and the limit on connections.
#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "brokers/sessions/session_table.h"

namespace mirrorbus::broker {

class SessionAdmission {
 public:
  // `process_pending` flushes the sessions that are woken, each after the topics that are dirty.
  SessionAdmission(const BrokerContext& context, SessionTable& sessions,
                   std::function<void(Time)> process_pending)
      : context_(context), sessions_(sessions), process_pending_(std::move(process_pending)) {}

  void OnHello(const fb::Envelope& envelope, const wire::Message& message, Time now);
  void RenewToken(ClientSession& session, std::string_view token, Time now);
  // Cuts off the sessions whose logins the policy no longer accepts.
  void RecheckLogins();

 private:
  enum class Room { kFree, kFull, kUnknown };

  Room FindRoom(Time now);
  void DropFormerSession(uint64_t number, std::string_view key, Time now);

  const BrokerContext& context_;
  SessionTable& sessions_;
  const std::function<void(Time)> process_pending_;
  Time next_roll_call_;
  bool roll_call_found_room_ = false;
};

}  // namespace mirrorbus::broker
