// What a Subscribe note asks for, once it is checked.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "brokers/access/policy.h"
#include "brokers/common/channel_id.h"
#include "brokers/common/refusals.h"
#include "brokers/common/requester.h"
#include "brokers/topic/views/subscriber_view.h"
#include "lib/wire/envelope.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

struct Subscription {
  ChannelId id;
  Requester requester;
  ViewRequest request;
  Duration min_interval{};
  uint64_t opener = 0;
  uint64_t resume = 0;  // The resume ticket of an earlier subscription that this one continues.
  std::vector<uint8_t> token;
  std::vector<uint8_t> credential;
  bool maps = false;          // The client uses the topic's shared maps.
  bool says_claimed = false;  // The client remembers the topic as an application's.
  bool replayed = false;      // It was made under another home, or a relay repeats it.
  bool takeover = false;      // The topic's own publisher, reading the state that it will continue.

  const std::string& user() const { return requester.user; }
  // The size of what an authority is sent about the subscriber. The client chooses it.
  size_t credential_bytes() const {
    return credential.size() + (requester.claims ? requester.claims->json.size() : 0);
  }
  Right right() const {
    if (request.stream) return Right::kRelay;
    return takeover ? Right::kPublish : request.everything ? Right::kAdmin : Right::kSubscribe;
  }
  // A relay serves the subscriber, so this broker sends it no frames.
  bool relayed() const { return requester.relayed(); }
};

std::optional<Refusal> ReadSubscribe(const fb::Subscribe& note, const Limits& limits,
                                     Subscription& subscription);
std::optional<Refusal> ReadCredential(const flatbuffers::Vector<uint8_t>* given,
                                      std::vector<uint8_t>& credential);
Duration ReadInterval(uint64_t micros);
std::optional<Refusal> ReadView(const fb::View& note, const Limits& limits,
                                state::TieredCells& view);

}  // namespace mirrorbus::broker
