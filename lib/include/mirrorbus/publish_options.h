// What a publisher can ask for, and the states that it goes through.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "mirrorbus/write.h"

namespace mirrorbus {

// What to do when another publisher holds the topic. All but kFail need a broker.
enum class IfTaken { kFail, kStandby, kReplace };

struct PublishOptions {
  // By default kStandby for a topic under a prefix that the same bus serves, and otherwise kFail.
  std::optional<IfTaken> if_taken;
  // Continue from the state that the broker holds, if any, with the same entity ids. Writes fail
  // until WaitLive succeeds. Needs a broker.
  bool take_over = false;
  // The broker stores each commit before it acks it or shows it to anyone; one with no storage
  // refuses. Implies `take_over`, unless `overwrite` is set.
  bool durable = false;
  // Start afresh, and replace the state that is stored.
  bool overwrite = false;
  // Room for change stamps. A mirror that is further behind compares digests instead.
  size_t history_bytes = size_t{16} << 20;

  // Makes it an authority: it has a lobby, takes inputs and may use private cells. It must poll the
  // bus, and commit regularly, since joins and inputs reach clients with its next commit. Needs a
  // broker.
  bool authority = false;
  // For an authority: clients see what AssignView gives them, whatever they ask for.
  bool assign_views = false;
  // For an authority: how long a client that lost its connection stays in the lobby.
  Duration grace = std::chrono::seconds(10);
  // For an authority: the topic has shared maps, and this publisher decides on writes to them. It
  // implies `take_over` as `durable` does, and a broker with storage stores the topic.
  bool maps = false;
  // For an authority: it commits by itself, first when it is live, and then in each Poll in which
  // it dealt with its clients and has open edits.
  bool auto_commit = false;
  // For an authority: subscribers get nothing until it admits them. See Publisher::OnApplicant.
  bool admit = false;
  // For an authority: how long it keeps the write record of a client that has left the lobby, and
  // for how many clients. One that returns within these loses no write.
  Duration remember = kDefaultRemember;
  size_t max_remembered = kDefaultMaxRemembered;

  // Allows Emit, for values of any of the topic's types.
  bool events = false;
  // An event that has no lifetime is kept this long, for mirrors that are behind or reconnecting.
  Duration event_retention = std::chrono::seconds(10);
  // Room for the events that are kept. Beyond it the oldest go early.
  size_t event_bytes = size_t{4} << 20;
};

enum class PublisherState {
  kConnecting,  // Commits are kept, and reach the broker as one delta.
  kStandby,     // Waiting for another publisher to go.
  kLive,
  kFailed,  // For good; see Publisher::status.
};

}  // namespace mirrorbus
