// A request to publish a topic.
#pragma once

#include <string>
#include <utility>

#include "brokers/common/channel_id.h"
#include "brokers/common/requester.h"
#include "lib/wire/envelope.h"

namespace mirrorbus::broker {

struct PublisherRequest {
  // A host is one of the broker's own authorities for shared maps.
  enum class From { kApplication, kSharedHost, kDedicatedHost };

  static PublisherRequest Read(ChannelId id, const fb::Publish& note, Requester requester,
                               From from) {
    PublisherRequest request{id, {}, std::move(requester), from};
    note.UnPackTo(&request.note);
    // `requester` has the checked form of these, and a client chooses their size.
    std::string().swap(request.note.user);
    std::string().swap(request.note.claims);
    return request;
  }

  bool from_host() const { return from != From::kApplication; }
  // The publisher says that the topic is an application's, so the broker must not host its maps.
  bool claims_topic() const { return note.authority || note.claimed; }

  ChannelId id;
  fb::PublishT note;  // Kept whole, so that a relay forwards every option that the schema has.
  Requester requester;
  From from = From::kApplication;
};

}  // namespace mirrorbus::broker
