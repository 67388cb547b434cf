#include "brokers/directory/fan_out_request.h"

#include <algorithm>

#include "brokers/directory/listing_visibility.h"
#include "brokers/directory/prefix_registry.h"
#include "brokers/topic/subscribers/subscriber_admission.h"

namespace mirrorbus::broker {

std::unique_ptr<fb::TopicEntryT> EntryOfRecord(const storage::TopicRecord& record) {
  return std::make_unique<fb::TopicEntryT>(fb::TopicEntryT{.name = record.name,
                                                           .types = record.types,
                                                           .commit = record.commit,
                                                           .entities = record.entities});
}

std::unique_ptr<fb::TopicEntryT> EntryOfGone(const std::string& topic) {
  return std::make_unique<fb::TopicEntryT>(fb::TopicEntryT{.name = topic, .gone = true});
}

// One broker that is asked, and what it has answered so far.
class FanOutRequest::Respondent final : public Uplink::ChannelOwner {
 public:
  Respondent(FanOutRequest& request, Uplink* uplink) : ChannelOwner(uplink), request_(request) {}
  ~Respondent() override { Close(); }

  Uplink* uplink() const { return uplink_; }
  uint32_t channel() const { return channel_; }
  void Close() { uplink_->Close(std::exchange(channel_, 0), /*lost=*/false); }

  void OnUp() override {
    const Terms& terms = request_.terms_;
    if (!linked() || request_.stopped_ || (answered && terms.kind == Kind::kRemove)) return;
    if (uplink_->direct() != nullptr) {
      // The broker lists what it mirrors by itself.
      if (terms.kind != Kind::kWatch) return request_.OnOutcome(*this, ReadOnlyRelay());
      answered = true;
      return request_.Conclude();
    }
    channel_ = uplink_->Open(*this);
    coming.emplace();
    const auto post = [&](auto note) {
      note.channel = channel_;
      note.local = request_.parts_.placement.ScopeOf(false) == Placement::Scope::kEveryMember;
      uplink_->Post(terms.requester.Sign(std::move(note), request_.parts_.context.id));
    };
    if (terms.kind == Kind::kWatch) post(fb::WatchT{.prefix = terms.prefix});
    if (terms.kind == Kind::kServe)
      post(fb::ServeT{.prefix = terms.prefix, .admits = terms.admits});
    if (terms.kind == Kind::kRemove) post(fb::RemoveT{.topic = terms.prefix});
  }
  void OnDown() override {
    channel_ = 0;
    request_.DropApplicants(*this);
  }
  void OnNote(uint32_t, const fb::Note& note) override {
    if (const fb::Listing* listing = note.body_as_Listing()) request_.OnListing(*this, *listing);
    if (const fb::Demand* demand = note.body_as_Demand()) request_.OnDemand(*this, *demand);
    if (const fb::Applicant* applicant = note.body_as_Applicant())
      request_.OnApplicant(*this, *applicant);
    if (const fb::Outcome* outcome = note.body_as_Outcome())
      request_.OnOutcome(*this, wire::StatusOf(*outcome));
  }

  std::set<std::string> topics;
  std::optional<std::set<std::string>> coming;            // Its whole answer, while that arrives.
  std::set<std::pair<std::string, uint64_t>> applicants;  // By topic and ticket.
  bool answered = false;
  bool refused = false;        // Until it answers.
  uint32_t missing_above = 0;  // As its last listing said.

 private:
  FanOutRequest& request_;
  uint32_t channel_ = 0;
};

FanOutRequest::FanOutRequest(const Parts& parts, Terms terms, OnEnd on_end)
    : parts_(parts), terms_(std::move(terms)), on_end_(std::move(on_end)) {}
FanOutRequest::~FanOutRequest() = default;

void FanOutRequest::Stop() {
  stopped_ = true;
  for (const auto& respondent : respondents_) respondent->Close();
}

void FanOutRequest::AskBrokers(Time now) {
  std::vector<Uplink*> uplinks;
  for (const std::string& broker : parts_.placement.brokers())
    uplinks.push_back(&parts_.uplinks.To(broker, now));
  std::set<std::string> orphans;
  std::erase_if(respondents_, [&](const auto& respondent) {
    if (std::ranges::count(uplinks, respondent->uplink()) != 0) return false;
    DropApplicants(*respondent);
    orphans.merge(respondent->topics);
    return true;
  });
  const size_t kept = respondents_.size();
  for (Uplink* uplink : uplinks) {
    if (std::ranges::count(respondents_, uplink, &Respondent::uplink) == 0)
      respondents_.push_back(std::make_unique<Respondent>(*this, uplink));
  }
  if (terms_.kind == Kind::kWatch) {
    for (const std::string& topic : orphans) Unlist(topic);
  }
  for (size_t i = kept; i < respondents_.size(); ++i) respondents_[i]->OnUp();
  Conclude();
}

void FanOutRequest::Review() {
  for (const auto& each : respondents_) {
    if (each->refused && each->channel() == 0) each->OnUp();
  }
  ConcludeIfChanged();
}

void FanOutRequest::ConcludeIfChanged() {
  // Otherwise a server would get its whole demand at each review.
  if (!complete_ || terms_.kind == Kind::kWatch || CountMissing() != missing_) Conclude();
}

bool FanOutRequest::Missing(const Respondent& respondent) const {
  return respondent.refused || parts_.placement.IsUnreachable(respondent.uplink()->endpoint());
}

uint32_t FanOutRequest::CountMissing() const {
  uint32_t count = 0;
  for (const auto& each : respondents_) count += Missing(*each) ? 1 : each->missing_above;
  return count;
}

// With no answer at all a watch still has the stored topics to list.
bool FanOutRequest::Answered() const {
  const auto done = [this](const auto& each) { return each->answered || Missing(*each); };
  return !respondents_.empty() && std::ranges::all_of(respondents_, done) &&
         (terms_.kind == Kind::kWatch || std::ranges::any_of(respondents_, &Respondent::answered));
}

bool FanOutRequest::Named(const std::string& topic) const {
  return std::ranges::any_of(respondents_,
                             [&topic](const auto& each) { return each->topics.contains(topic); });
}

void FanOutRequest::SendListing(bool complete) {
  listing_.unreachable = complete_ ? CountMissing() : 0;
  const bool same = std::exchange(missing_, listing_.unreachable) == listing_.unreachable;
  if (listing_.topics.empty() && !complete && same) return;
  listing_.channel = terms_.id.channel;
  listing_.complete = complete;
  terms_.id.session->Post(std::exchange(listing_, {}));
}

void FanOutRequest::List(std::unique_ptr<fb::TopicEntryT> entry) {
  if (!entry->gone) {
    shown_.insert(entry->name);
  } else if (shown_.erase(entry->name) == 0) {
    return;
  }
  listing_.topics.push_back(std::move(entry));
  if (listing_.topics.size() == kTopicsPerListing) SendListing(false);
}

bool FanOutRequest::MaySee(std::string_view topic, bool admitted) const {
  const Principal& connected = terms_.id.session->login.principal;
  return IsShown(VisibilityOf(topic, terms_.requester, connected, parts_.context.policy), admitted);
}

// If no respondent lists the topic, this lists the cluster's record of it, or else that it is gone.
void FanOutRequest::Unlist(const std::string& topic) {
  if (Named(topic)) return;
  const Records& records = parts_.topics.cluster_records();
  const auto record = records.find(topic);
  const bool shown = record != records.end() && record->second.durable() &&
                     MaySee(topic, !parts_.topics.NeedsAdmission(record->second));
  List(shown ? EntryOfRecord(record->second) : EntryOfGone(topic));
}

void FanOutRequest::OnClusterRecordChanged(const std::string& topic) {
  if (terms_.kind != Kind::kWatch || !topic.starts_with(terms_.prefix)) return;
  Unlist(topic);
  SendListing(false);
}

void FanOutRequest::OnListing(Respondent& from, const fb::Listing& listing) {
  wire::ForEach(listing.topics(), [&](const fb::TopicEntry& entry) {
    const std::string name(wire::Text(entry.name()));
    if (entry.gone()) {
      from.topics.erase(name);
      return Unlist(name);
    }
    from.topics.insert(name);
    if (from.coming) from.coming->insert(name);
    // The respondent has already seen to admission.
    if (MaySee(name, /*admitted=*/true)) List(std::unique_ptr<fb::TopicEntryT>(entry.UnPack()));
  });
  from.missing_above = listing.unreachable();
  if (listing.complete() && from.coming) {
    from.answered = true;
    from.refused = false;
    for (const std::string& topic : std::set(from.topics)) {
      if (from.coming->contains(topic)) continue;
      from.topics.erase(topic);
      Unlist(topic);
    }
    from.coming.reset();
  }
  Conclude();
}

void FanOutRequest::OnDemand(Respondent& from, const fb::Demand& demand) {
  if (demand.afresh()) from.coming.emplace();
  if (from.coming) {
    wire::ForEach(demand.gained(),
                  [&from](const auto& topic) { from.coming->insert(topic.str()); });
    if (demand.more()) return;
    from.topics = *std::exchange(from.coming, std::nullopt);
    from.answered = true;
    from.refused = false;
    return Conclude();
  }
  fb::DemandT change{.channel = terms_.id.channel};
  wire::ForEach(demand.gained(), [&](const auto& topic) {
    if (!Named(topic.str())) change.gained.push_back(topic.str());
    from.topics.insert(topic.str());
  });
  wire::ForEach(demand.lost(), [&](const auto& topic) {
    from.topics.erase(topic.str());
    if (!Named(topic.str())) change.lost.push_back(topic.str());
  });
  if (complete_) terms_.id.session->Post(std::move(change));
}

void FanOutRequest::OnApplicant(Respondent& from, const fb::Applicant& applicant) {
  fb::ApplicantT copy;
  applicant.UnPackTo(&copy);
  copy.channel = terms_.id.channel;
  if (copy.gone) {
    from.applicants.erase({copy.topic, copy.ticket});
  } else {
    from.applicants.emplace(copy.topic, copy.ticket);
  }
  terms_.id.session->Post(std::move(copy));
}

// Applicants that are still there apply again once the respondent is back.
void FanOutRequest::DropApplicants(Respondent& of) {
  for (const auto& [topic, ticket] : std::exchange(of.applicants, {})) {
    if (stopped_) return;
    terms_.id.session->Post(fb::ApplicantT{
        .channel = terms_.id.channel, .ticket = ticket, .gone = true, .topic = topic});
  }
}

void FanOutRequest::OnVerdict(const fb::Verdict& verdict) {
  const std::pair key(std::string(wire::Text(verdict.topic())), verdict.ticket());
  for (const auto& each : respondents_) {
    if (each->channel() != 0 && each->applicants.contains(key))
      each->uplink()->Post(ForwardedVerdict(verdict, each->channel()));
  }
}

void FanOutRequest::OnOutcome(Respondent& from, const absl::Status& outcome) {
  from.Close();
  if (terms_.kind != Kind::kRemove) {
    // One broker may be at a limit, or have other users than the rest.
    from.refused = absl::IsResourceExhausted(outcome) || absl::IsPermissionDenied(outcome);
    const auto missing = [this](const auto& each) { return Missing(*each); };
    if (!from.refused || std::ranges::all_of(respondents_, missing)) return on_end_(outcome);
    DropApplicants(from);
    return ConcludeIfChanged();
  }
  // An error counts before a success, and that before finding nothing.
  if (std::ranges::none_of(respondents_, &Respondent::answered) || absl::IsNotFound(removal_) ||
      (removal_.ok() && !absl::IsNotFound(outcome))) {
    removal_ = outcome;
  }
  from.answered = true;
  Conclude();
}

void FanOutRequest::Conclude() {
  if (stopped_) return;
  if (terms_.kind == Kind::kWatch) {
    const bool first = Answered() && !std::exchange(complete_, true);
    const Records& records = parts_.topics.cluster_records();
    for (auto it = records.lower_bound(terms_.prefix);
         first && it != records.end() && it->first.starts_with(terms_.prefix); ++it) {
      if (it->second.durable()) Unlist(it->first);
    }
    return SendListing(first);
  }
  missing_ = CountMissing();
  if (!Answered()) return;
  complete_ = true;
  if (terms_.kind == Kind::kRemove) return on_end_(removal_);
  // After a whole list, the application gives missing subscribers time to come back.
  std::set<std::string> demanded;
  for (const auto& each : respondents_) demanded.insert(each->topics.begin(), each->topics.end());
  PostDemand(terms_.id, {demanded.begin(), demanded.end()});
}

}  // namespace mirrorbus::broker
