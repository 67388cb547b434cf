#include "brokers/topic/subscribers/authority_notifier.h"

#include <utility>

namespace mirrorbus::broker {
namespace {

constexpr size_t kMaxDeferrableBacklog = 256;

void AddClient(const Subscription& subscription, fb::ClientState state, fb::PresenceT& note) {
  note.clients.emplace_back(static_cast<uint64_t>(*subscription.request.client),
                            subscription.opener, state);
  note.users.push_back(subscription.user());
  note.claims.push_back(subscription.requester.claims_json());
}

}  // namespace

bool AuthorityNotifier::keeps_up() const {
  return authority_ && context_.sessions.LinkOf(*authority_).notes_unread() < kMaxDeferrableBacklog;
}

void AuthorityNotifier::SetAuthority(std::optional<ChannelId> authority, const Clients& clients) {
  authority_ = authority;
  all_viewed_due_ = authority.has_value();
  if (!authority) return;
  fb::PresenceT note{.afresh = true};
  for (const auto& [client, subscription] : clients)
    AddClient(*subscription, fb::ClientState::Present, note);
  context_.effects.Post(*authority, std::move(note));
}

void AuthorityNotifier::SendPresence(const Subscription& subscription,
                                     fb::ClientState state) const {
  if (!authority_) return;
  fb::PresenceT note;
  AddClient(subscription, state, note);
  context_.effects.Post(*authority_, std::move(note));
}

void AuthorityNotifier::PostViewed(const std::map<Cell, bool>& cells, bool afresh) const {
  fb::ViewedT note{.afresh = afresh};
  for (const auto& [cell, viewed] : cells) {
    (viewed ? note.gained : note.lost).push_back(cell);
    if (note.gained.size() + note.lost.size() < kMaxViewCells) continue;
    note.more = true;
    context_.effects.Post(*authority_, std::exchange(note, {}));
  }
  context_.effects.Post(*authority_, std::move(note));
}

void AuthorityNotifier::SendViewed(CellIndex& index, bool index_busy) {
  if (all_viewed_due_) {
    if (index_busy) return;
    all_viewed_due_ = false;
    index.TakeViewedChanges();
    std::map<Cell, bool> viewed;
    for (const Cell cell : index.Viewed()) viewed[cell] = true;
    return PostViewed(viewed, /*afresh=*/true);
  }
  // Changes that wait in the index cancel out, where notes would pile up. The next commit retries.
  if (authority_ && !keeps_up()) return;
  const std::map<Cell, bool> changes = index.TakeViewedChanges();
  if (authority_ && !changes.empty()) PostViewed(changes, /*afresh=*/false);
}

void AuthorityNotifier::SendLinks(std::vector<fb::ClientLink> links) const {
  if (!links.empty())
    context_.effects.Post(*authority_, fb::ClientLinksT{.clients = std::move(links)});
}

void AuthorityNotifier::ForwardInputs(const Subscription& subscription, const fb::Inputs& inputs) {
  if (!subscription.request.client) return;
  if (!authority_ || !HasRoomForInputs(context_.sessions.LinkOf(*authority_)) ||
      !FitsInANote(inputs)) {
    ++inputs_dropped_;
    return;
  }
  fb::InputsT copy = wire::CopyOf(inputs);
  copy.client = static_cast<uint64_t>(*subscription.request.client);
  copy.user = subscription.user();
  context_.effects.Post(*authority_, std::move(copy), /*batched=*/true);
}

}  // namespace mirrorbus::broker
