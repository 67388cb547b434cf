// What a Subscribe note asks for, once it is checked.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "brokers/access/policy.h"
#include "brokers/sessions/client_session.h"
#include "brokers/topic/views/subscriber_view.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

struct Subscription {
  Seat seat;
  Requester asker;
  ViewRequest wish;
  Duration min_interval{};
  uint64_t opener = 0;
  uint64_t resume = 0;  // The ticket of the subscription that it goes on from.
  std::vector<uint8_t> token;
  std::vector<uint8_t> credential;
  bool maps = false;
  bool says_claimed = false;
  bool replayed = false;  // It was made under another home, or a relay repeats it.
  bool takeover = false;  // The topic's own publisher, reading the state that it will continue.

  const std::string& user() const { return asker.user; }
  // What its authority is sent about it, of a size that its client chooses.
  size_t credential_bytes() const {
    return credential.size() + (asker.claims ? asker.claims->json.size() : 0);
  }
  Right right() const {
    if (wish.stream) return Right::kRelay;
    return takeover ? Right::kPublish : wish.everything ? Right::kAdmin : Right::kSubscribe;
  }
  // A relay serves it.
  bool rider() const { return asker.relayed(); }
};

std::optional<Refusal> ReadSubscribe(const fb::Subscribe& note, const Limits& limits,
                                     Subscription& subscription);
std::optional<Refusal> ReadCredential(const flatbuffers::Vector<uint8_t>* given,
                                      std::vector<uint8_t>& credential);
Duration ReadInterval(uint64_t micros);
std::optional<Refusal> ReadView(const fb::View& note, const Limits& limits, state::CellSet& cells);

}  // namespace mirrorbus::broker
