// A client of a broker: opens each handle's channel, and does so again in each new session.
#include <map>
#include <set>
#include <variant>

#include "lib/session/dialer.h"
#include "lib/session/session.h"

namespace mirrorbus::client {
namespace {

void ForgetAbsentLinks(const fb::Presence& presence, std::map<ClientId, ClientLink>& links) {
  wire::ForEach(presence.clients(), [&links](const fb::Client& client) {
    if (client.state() != fb::ClientState::Present) links.erase(ClientId{client.id()});
  });
}

class BrokerSession final : public Session, Dialer::SessionListener {
 public:
  BrokerSession(transport::Network& network, const BusOptions& options, Time now)
      : Session(network, options), dialer_(network, options.timeout, replicas, *this, now) {}

  absl::Status Add(PublisherChannel& publication, Time now) override {
    publication.history.opened = now;
    Register(publication);
    return absl::OkStatus();
  }
  absl::Status Add(MirrorChannel& subscription, const std::shared_ptr<void>& owner, Time) override {
    // Register may wake the replica.
    replicas.Add(last_channel_ + 1, {owner, subscription.replica});
    Register(subscription);
    return absl::OkStatus();
  }
  void Add(DirectoryChannel& watch) override { Register(watch); }
  void Add(ServiceChannel& claim) override { Register(claim); }
  void Add(OneShotRequest& request) override { Register(request); }

  void Remove(const Channel& channel) override {
    replicas.Remove(channel.id);
    if (channels_.erase(channel.id) == 0 || !link_) return;
    link_->RemoveSender(channel.id);
    Post(fb::CloseT{.channel = channel.id});
  }

  void OnCommit(PublisherChannel& publication, Time now) override {
    AskForToken(now);  // A publisher need not poll.
    if (!link_) return;
    link_->WakeSender(publication.id);
    link_->SendAhead(now);
  }

  void Resubscribe(MirrorChannel& subscription) override {
    if (link_ && channels_.contains(subscription.id)) Open(subscription);
  }

  uint64_t payload_acked() const override { return link_ ? link_->payload_acked() : 0; }

  size_t most_pending_writes() const override { return dialer_.most_pending_writes; }

  void SendCredential(MirrorChannel& subscription) override {
    if (!channels_.contains(subscription.id)) return;
    if (link_) Present(subscription);
    UpdatePause(subscription.id);
  }

  void SendToken(Time now) override {
    if (!failure_.ok()) return;
    if (!link_ || token.empty()) dialer_.Restart(now);
    if (link_) AskForToken(now);  // The broker must judge the next writes by the new token.
    UpdatePauses();
  }

  void AskApplication(Time now) override {
    AskForToken(now);
    while (!credentials_due_.empty() && credentials_due_.begin()->first <= now)
      AskForCredential(credentials_due_.extract(credentials_due_.begin()).value().second, now);
  }

  Time NextCallbackTime() const override {
    if (!failure_.ok()) return wire::kNever;
    return std::min(token.NextCallbackTime(),
                    credentials_due_.empty() ? wire::kNever : credentials_due_.begin()->first);
  }

  void Receive(const wire::Message& message, Time now) override {
    now_ = now;
    if (failure_.ok()) dialer_.Receive(message, now);
  }

  void OnDisconnected(Time now) override { dialer_.OnDisconnected(now); }

  void Fail(const absl::Status& cause) override {
    failure_ = cause;
    link_.reset();
    while (!channels_.empty()) End(channels_.begin()->first, cause);
  }

  void Flush(Time now) override {
    if (!failure_.ok()) return;
    if (auto fresh = link_ ? token.ForRenewal(now) : std::nullopt)
      Post(fb::RenewT{.token = *std::move(fresh)});
    dialer_.Flush(now);
  }

  Time Deadline() const override {
    if (!failure_.ok()) return wire::kNever;
    return std::min(dialer_.Deadline(),
                    link_ || dialer_.awaits_token() ? token.Deadline() : wire::kNever);
  }

 private:
  using AnyChannel = std::variant<PublisherChannel*, MirrorChannel*, DirectoryChannel*,
                                  ServiceChannel*, OneShotRequest*>;

  void PostBody(fb::NoteBodyUnion&& body) override {
    if (link_) link_->Post(std::move(body));
  }

  template <class Kind>
  void Register(Kind& channel) {
    channel.id = ++last_channel_;
    channels_[channel.id] = &channel;
    if (!failure_.ok()) return End(channel.id, failure_);
    if (link_) Open(channel);
    UpdatePause(channel.id);
  }

  template <class Kind>
  Kind* Find(uint32_t id) {
    const auto found = channels_.find(id);
    Kind** channel = found == channels_.end() ? nullptr : std::get_if<Kind*>(&found->second);
    return channel == nullptr ? nullptr : *channel;
  }

  void Open(PublisherChannel& publication) {
    link_->AddSender(publication.id, publication.source, 0, Duration::zero(), publication.kept)
        .ExpectDistantAcks();
    fb::PublishT note = PublishNote(publication.request, publication.history, now_);
    note.channel = publication.id;
    note.topic = publication.topic;
    note.epoch = publication.epoch;
    Post(std::move(note));
  }
  void Open(MirrorChannel& subscription) {
    subscription.credential.OnClosed();
    Present(subscription);
  }
  // Sends the channel's credential, or schedules the callback that gives one.
  void Present(MirrorChannel& subscription) {
    const SecretSource& source = subscription.credential.source();
    source.renewable() ? ScheduleCallback(subscription)
                       : Present(subscription, source.given().fixed);
  }
  void Present(MirrorChannel& subscription, const std::string& credential) {
    const std::vector<uint8_t> bytes(credential.begin(), credential.end());
    if (subscription.credential.open())
      return Post(fb::RenewT{.channel = subscription.id, .credential = bytes});
    subscription.credential.OnSubscribed();
    const sync::Position position = subscription.Reopen(subscription.view.has_value());
    fb::SubscribeT note;
    note.channel = subscription.id;
    note.topic = subscription.topic;
    note.min_interval_us = subscription.min_interval_us;
    note.resume = subscription.ticket;
    note.epoch = position.epoch;
    note.commit = position.commit;
    if (subscription.view)
      note.view = std::make_unique<fb::ViewT>(fb::ViewT{.cells = *subscription.view});
    note.token.assign(subscription.token.begin(), subscription.token.end());
    note.opener = subscription.opener;
    note.everything = subscription.everything;
    note.maps = subscription.maps;
    note.claimed = subscription.claimed;
    note.credential = bytes;
    Post(std::move(note));
  }
  void Open(DirectoryChannel& watch) {
    watch.on_restart();
    Post(fb::WatchT{.channel = watch.id, .prefix = watch.topic});
  }
  void Open(ServiceChannel& claim) {
    Post(fb::ServeT{.channel = claim.id, .prefix = claim.topic, .admits = claim.admits});
  }
  void Open(OneShotRequest& request) {
    request.parts.clear();
    if (request.operation == OneShotRequest::Operation::kRemove) {
      Post(fb::RemoveT{.channel = request.id, .topic = request.topic});
    } else {
      Post(fb::InspectT{.channel = request.id, .prefix = request.topic});
    }
  }

  void AskForToken(Time now) {
    if (!failure_.ok() || now < token.NextCallbackTime()) return;
    const bool replacing = token.replacing();
    token.Ask(now);
    if (replacing) WakeMirrors();
    UpdatePauses();
  }

  // Lets mirrors send the writes that have waited for a new token.
  void WakeMirrors() {
    for (const auto& [id, entry] : channels_) replicas.Wake(id);
  }

  void ScheduleCallback(const MirrorChannel& subscription) {
    if (const Time due = subscription.credential.NextCallbackTime(); due != wire::kNever)
      credentials_due_.emplace(due, subscription.id);
  }

  void AskForCredential(uint32_t id, Time now) {
    auto* subscription = Find<MirrorChannel>(id);
    if (subscription == nullptr || !link_ || now < subscription->credential.NextCallbackTime())
      return;
    const absl::StatusOr<Credential> answer = subscription->credential.source().Ask();
    if (!link_ || !channels_.contains(id)) return;  // The callback has used the bus after all.
    if (subscription->credential.OnAnswer(answer, now)) Present(*subscription, answer->value);
    ScheduleCallback(*subscription);
    UpdatePause(id);
  }

  void UpdatePause(uint32_t id) {
    const auto found = channels_.find(id);
    if (found == channels_.end()) return;
    absl::Status pause = link_ ? absl::OkStatus() : token.refusal();
    if (const auto* subscription = Find<MirrorChannel>(id))
      pause.Update(subscription->credential.refusal());
    Channel& channel = *std::visit([](Channel* any) { return any; }, found->second);
    if (std::exchange(channel.pause, pause) == pause) return;
    has_events = true;
    replicas.Wake(id);
  }
  void UpdatePauses() {
    for (const auto& [id, entry] : channels_) UpdatePause(id);
  }

  std::optional<std::string> TokenForHello(Time now) override { return token.ForHello(now); }
  bool OnTokenRefused(const absl::Status& cause, Time now) override {
    if (token.empty()) return false;
    token.OnRefused(cause, now);
    UpdatePauses();
    return true;
  }

  size_t CountChannels() const override { return channels_.size(); }

  void OnWelcome() override {
    token.OnWelcome(dialer_.token_life_us, now_);
    for (const auto& [id, entry] : channels_)
      std::visit([this](auto* channel) { Open(*channel); }, entry);
    UpdatePauses();
  }
  void OnLost() override {
    token.OnLost();
    credentials_due_.clear();
    for (const auto& [id, entry] : channels_) GoOffline(id);
    UpdatePauses();
  }
  void OnRefused(const absl::Status& cause) override { Fail(cause); }

  void Reopen(uint32_t id) {
    const auto found = channels_.find(id);
    if (found == channels_.end()) return;
    GoOffline(id);
    link_->RemoveSender(id);
    std::visit([this](auto* channel) { Open(*channel); }, found->second);
  }

  void GoOffline(uint32_t id) {
    has_events = true;
    if (auto* publication = Find<PublisherChannel>(id)) {
      publication->claim = PublisherState::kConnecting;
      publication->client_links.clear();
      publication->on_change();
      if (publication->on_new_term) publication->on_new_term();
    }
    if (auto* subscription = Find<MirrorChannel>(id)) {
      subscription->has_publisher = false;
      subscription->credential.OnClosed();
      replicas.Wake(id)->GoOffline();
    }
    if (auto* served = Find<ServiceChannel>(id)) served->on_lost();
  }

  void OnPaused(MirrorChannel& subscription, const absl::Status& cause) {
    if (absl::IsAlreadyExists(cause) && subscription.replace_client &&
        subscription.replace_client()) {
      return Reopen(subscription.id);
    }
    const bool again = subscription.credential.OnRefused(cause, now_);
    GoOffline(subscription.id);
    if (again) Open(subscription);
    UpdatePause(subscription.id);
  }

  void End(uint32_t id, const absl::Status& outcome) {
    const auto found = channels_.find(id);
    if (found == channels_.end()) return;
    GoOffline(id);
    if (auto* request = Find<OneShotRequest>(id)) request->done = true;
    std::visit([&outcome](Channel* channel) { channel->failure = outcome; }, found->second);
    channels_.erase(found);
    if (link_) link_->RemoveSender(id);
  }

  void OnOutcome(uint32_t id, const absl::Status& outcome, bool paused) {
    auto* subscription = Find<MirrorChannel>(id);
    if (subscription != nullptr && paused) return OnPaused(*subscription, outcome);
    if (subscription == nullptr || subscription->reclaims == 0 || !absl::IsAborted(outcome))
      return End(id, outcome);
    --subscription->reclaims;
    Reopen(id);
  }

  void OnClaim(PublisherChannel& publication, const fb::Claim& claim) {
    publication.claim = claim.granted() ? PublisherState::kLive : PublisherState::kStandby;
    publication.history.waited |= !claim.granted();
    publication.on_change();
    if (!claim.granted()) return;
    publication.stored = claim.durable();
    if (publication.on_new_term) publication.on_new_term();
    publication.confirmed = link_->FindSender(publication.id)->confirmed();
    if (claim.displaced() != 0) publication.history.displaced = claim.displaced();
    if (!std::exchange(publication.history.granted, true) && publication.on_granted)
      publication.on_granted();
  }

  void OnClientLinks(const fb::ClientLinks& note) {
    auto* publication = Find<PublisherChannel>(note.channel());
    if (publication == nullptr) return;
    wire::ForEach(note.clients(), [publication](const fb::ClientLink& link) {
      publication->client_links[ClientId{link.client()}] = sync::FromWire(link);
    });
  }

  void OnNote(const fb::Note& note) override {
    if (const fb::ClientLinks* links = note.body_as_ClientLinks()) return OnClientLinks(*links);
    has_events = true;
    if (const fb::Serving* serving = note.body_as_Serving()) {
      if (auto* subscription = Find<MirrorChannel>(serving->channel())) {
        subscription->Take(*serving);
        subscription->credential.OnServing();
        UpdatePause(subscription->id);
        replicas.Wake(subscription->id)->Follow(serving->epoch(), serving->last_frame(), now_);
        if (subscription->on_serving) subscription->on_serving();
      }
    } else if (const fb::Claim* claim = note.body_as_Claim()) {
      if (auto* publication = Find<PublisherChannel>(claim->channel()))
        OnClaim(*publication, *claim);
    } else if (const fb::Outcome* outcome = note.body_as_Outcome()) {
      OnOutcome(outcome->channel(), wire::StatusOf(*outcome), outcome->paused());
    } else if (const fb::Renewed* renewed = note.body_as_Renewed()) {
      if (token.replacing()) WakeMirrors();
      token.OnRenewed(renewed->token_life_us(), wire::Text(renewed->error()), now_);
    } else if (const fb::Reopen* reopen = note.body_as_Reopen()) {
      Reopen(reopen->channel());
    } else if (const fb::Listing* listing = note.body_as_Listing()) {
      if (auto* watch = Find<DirectoryChannel>(listing->channel())) watch->on_listing(*listing);
    } else if (const fb::Recheck* recheck = note.body_as_Recheck()) {
      if (sync::Replica* replica = replicas.Wake(recheck->channel())) replica->OnRecheck();
    } else if (const fb::Presence* presence = note.body_as_Presence()) {
      if (auto* publication = Find<PublisherChannel>(presence->channel()))
        ForgetAbsentLinks(*presence, publication->client_links);
      ToAuthority(presence->channel(), note);
    } else if (const fb::Viewed* viewed = note.body_as_Viewed()) {
      ToAuthority(viewed->channel(), note);
    } else if (const fb::Inputs* inputs = note.body_as_Inputs()) {
      ToAuthority(inputs->channel(), note);
    } else if (const fb::Applicant* applicant = note.body_as_Applicant()) {
      if (auto* served = Find<ServiceChannel>(applicant->channel()))
        served->on_applicant(*applicant);
      ToAuthority(applicant->channel(), note);
    } else if (const fb::Demand* demand = note.body_as_Demand()) {
      if (auto* served = Find<ServiceChannel>(demand->channel())) served->on_demand(*demand);
    } else if (const fb::Report* report = note.body_as_Report()) {
      if (auto* request = Find<OneShotRequest>(report->channel());
          request != nullptr && report->part() != nullptr)
        request->parts.emplace_back(report->part()->begin(), report->part()->end());
    }
  }

  void ToAuthority(uint32_t channel, const fb::Note& note) {
    const PublisherChannel* publication = Find<PublisherChannel>(channel);
    if (publication != nullptr && publication->on_client_note) publication->on_client_note(note);
  }

  void OnAck(uint32_t channel, const sync::Sender& sender) override {
    PublisherChannel& publication = *Find<PublisherChannel>(channel);
    has_events |= std::exchange(publication.confirmed, sender.confirmed()) != sender.confirmed();
    publication.history.confirmed |= sender.confirmed() != 0;
    publication.source.TrimTo(sender.oldest_base());
  }

  std::map<uint32_t, AnyChannel> channels_;
  // When to ask for which subscription's credential. An entry may be out of date.
  std::set<std::pair<Time, uint32_t>> credentials_due_;
  Dialer dialer_;
  std::optional<sync::Link>& link_ = dialer_.link;
  Time now_;
};

}  // namespace

std::unique_ptr<Session> MakeBrokerSession(transport::Network& network, const BusOptions& options,
                                           Time now) {
  return std::make_unique<BrokerSession>(network, options, now);
}

}  // namespace mirrorbus::client
