#include "brokers/directory/topic_directory.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "brokers/directory/listing_visibility.h"
#include "brokers/topic/topic_report.h"

namespace mirrorbus::broker {

void TopicDirectory::StartWatch(ClientSession& session, const fb::Watch& note,
                                const Requester& requester, Time now) {
  const SessionChannel id{&session, note.channel()};
  const std::string prefix = ScanPrefix(wire::Text(note.prefix()));
  const Placement::Scope scope = placement_.ScopeOfListing(note.local());
  if (std::ranges::count(watchers_, &session) == 0) watchers_.push_back(&session);
  ClientSession::ListingWatch& watch =
      session.watches[id.channel] = {prefix, requester, scope != Placement::Scope::kEveryMember};
  if (scope != Placement::Scope::kThisBroker)
    return fan_outs_.Start({FanOutRequest::Kind::kWatch, id, prefix, requester}, now);

  const auto listing = std::make_shared<fb::ListingT>();
  listing->channel = id.channel;
  watch.unsent = listing;
  // Closing the channel cancels the scan, so the scan does not outlive `watch` or `session`.
  const auto visit = [this, &session, &watch, listing](
                         const std::string& name, const Topic* topic,
                         const storage::TopicRecord* record) -> size_t {
    if (topic != nullptr && !topic->part().listed()) return 0;
    if (topic != nullptr && topics_.NeedsAdmission(*topic) &&
        !context_.policy.Oversees(watch.requester, name))
      watch.admitted.insert(name);
    listing->topics.push_back(topic != nullptr ? EntryOfTopic(*topic) : EntryOfRecord(*record));
    if (listing->topics.size() < kTopicsPerListing) return 0;
    session.Post(*listing);
    listing->topics.clear();
    return 0;
  };
  scans_.Run({id, requester, prefix, visit, [&session, listing] {
                listing->complete = true;
                session.Post(std::move(*listing));
              }});
}

void TopicDirectory::OnListingChanged(Topic& topic, bool entry_changed) {
  const std::string& name = topic.name();
  const bool open = topic.part().listed() && !topics_.NeedsAdmission(topic);
  if (open && !entry_changed) return;
  const bool was_open = entry_changed && std::exchange(topic.marks.listed_openly, open);
  for (ClientSession* session : watchers_) {
    for (auto& [channel, watch] : session->watches) {
      if (!watch.local || !name.starts_with(watch.prefix)) continue;
      const ListingVisibility visibility =
          VisibilityOf(name, watch.requester, session->login.principal, context_.policy);
      if (visibility == ListingVisibility::kHidden) continue;
      bool shown = true;
      bool differs = entry_changed;
      if (visibility == ListingVisibility::kIfAdmitted) {
        const bool admitted =
            topic.part().listed() && !open &&
            topic.subscriptions().admission().HasAdmitted(session->link.session(), watch.requester);
        const bool was_admitted =
            admitted ? !watch.admitted.insert(name).second : watch.admitted.erase(name) != 0;
        shown = open || admitted;
        differs = entry_changed ? shown || was_open || was_admitted : admitted != was_admitted;
      }
      if (!differs) continue;
      // What the first listing has gathered is older, and so goes ahead of this change.
      if (const auto unsent = watch.unsent.lock(); unsent && !unsent->topics.empty()) {
        session->Post(*unsent);
        unsent->topics.clear();
      }
      fb::ListingT listing;
      listing.channel = channel;
      listing.topics.push_back(shown ? EntryOfTopic(topic) : EntryOfGone(name));
      session->Post(std::move(listing));
    }
  }
}

void TopicDirectory::OnClusterRecordChanged(const std::string& topic) {
  fan_outs_.ForEach([&topic](FanOutRequest& request) { request.OnClusterRecordChanged(topic); });
}

}  // namespace mirrorbus::broker
