// Whose a topic is, after each thing that can happen to it.
#include "brokers/topic/ownership.h"

#include <gtest/gtest.h>

namespace mirrorbus::broker {
namespace {

constexpr OwnershipFlags kNobodys{};
constexpr OwnershipFlags kClaimed{.claimed = true};
constexpr OwnershipFlags kAdmitsOnly{.admits = true};
constexpr OwnershipFlags kClaimedAndAdmits{true, true};

enum class Then { kWaits, kStateAccepted, kCloses, kLosesItsLink, kClosesAfterItsState };

TEST(Ownership, FollowsItsPublishers) {
  struct Row {
    const char* what;
    OwnershipFlags before;
    fb::PublishT note;
    Then then;
    OwnershipFlags after;
    PublisherRequest::From from = PublisherRequest::From::kApplication;
  };
  const fb::PublishT authority{.authority = true};
  const fb::PublishT admitting{.authority = true, .admits = true};
  const Row rows[] = {
      {"a plain publisher claims nothing", kNobodys, {}, Then::kStateAccepted, kNobodys},
      {"a plain publisher frees nothing",
       kClaimedAndAdmits,
       {},
       Then::kStateAccepted,
       kClaimedAndAdmits},
      {"an authority claims ahead of its state", kNobodys, admitting, Then::kWaits,
       kClaimedAndAdmits},
      {"closing before its state undoes that", kNobodys, admitting, Then::kCloses, kNobodys},
      {"losing its link does not", kNobodys, admitting, Then::kLosesItsLink, kClaimedAndAdmits},
      {"nor does closing after its state", kNobodys, authority, Then::kClosesAfterItsState,
       kClaimed},
      {"admission outlasts an election", kClaimedAndAdmits, authority, Then::kWaits,
       kClaimedAndAdmits},
      {"an authority's state ends admission", kClaimedAndAdmits, authority, Then::kStateAccepted,
       kClaimed},
      {"a backup claims only with its state", kNobodys, {.claimed = true}, Then::kWaits, kNobodys},
      {"a restored backup claims", kNobodys, {.claimed = true}, Then::kStateAccepted, kClaimed},
      {"overwriting with maps frees the topic",
       kClaimedAndAdmits,
       {.overwrite = true, .maps = true},
       Then::kStateAccepted,
       kNobodys},
      {"overwriting with no maps does not",
       kClaimed,
       {.overwrite = true},
       Then::kStateAccepted,
       kClaimed},
      {"nor does an authority that overwrites",
       kClaimed,
       {.authority = true, .overwrite = true, .maps = true},
       Then::kStateAccepted,
       kClaimed},
      {"the broker's own host claims nothing", kNobodys, authority, Then::kStateAccepted, kNobodys,
       PublisherRequest::From::kSharedHost},
  };
  for (const Row& row : rows) {
    const PublisherRequest holder{.note = row.note, .from = row.from};
    Ownership ownership(row.before);
    // A holder that waits for the disk is elected again when that is done.
    ownership.OnElected(holder);
    ownership.OnElected(holder);
    if (row.then == Then::kStateAccepted || row.then == Then::kClosesAfterItsState)
      ownership.OnStateAccepted(holder);
    if (row.then != Then::kWaits && row.then != Then::kStateAccepted)
      ownership.OnHolderLeft(/*deliberate=*/row.then != Then::kLosesItsLink);
    EXPECT_EQ(ownership.own(), row.after) << row.what;
  }
}

TEST(Ownership, TheBrokerHostsOnlyWhatNothingShowsToBeAnApplications) {
  struct Row {
    const char* what;
    OwnershipFlags own;
    OwnershipFlags service;
    Ownership::Evidence evidence;
    bool may_host;
  };
  const Row rows[] = {
      {"a new topic", kNobodys, kNobodys, {}, true},
      {"claimed", kClaimed, kNobodys, {}, false},
      {"needs admission", kAdmitsOnly, kNobodys, {}, false},
      {"under a served prefix", kNobodys, kClaimed, {}, false},
      {"published", kNobodys, kNobodys, {.application_publishes = true}, false},
      {"other types", kNobodys, kNobodys, {.application_types = true, .stored = true}, false},
      {"a subscriber's word", kNobodys, kNobodys, {.subscriber_says_claimed = true}, false},
      {"storage knows better",
       kNobodys,
       kNobodys,
       {.subscriber_says_claimed = true, .stored = true},
       true},
  };
  for (const Row& row : rows) {
    Ownership ownership(row.own);
    ownership.SetService(row.service);
    EXPECT_EQ(ownership.MayHost(row.evidence), row.may_host) << row.what;
  }
}

TEST(Ownership, RemovalFreesTheTopicButNotItsPrefix) {
  Ownership ownership(kClaimedAndAdmits);
  ownership.SetService(kClaimed);
  ownership.OnErased();
  EXPECT_EQ(ownership.own(), kNobodys);
  EXPECT_EQ(ownership.effective(), kClaimed);
}

}  // namespace
}  // namespace mirrorbus::broker
