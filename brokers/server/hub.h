// The broker's logic: sessions, topics and the directory. It has no socket, thread, clock or disk.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "brokers/access/policy.h"
#include "brokers/common/home.h"
#include "brokers/directory/prefix_registry.h"
#include "brokers/directory/topic_scans.h"
#include "brokers/directory/vacant_topics.h"
#include "brokers/placement/cluster/member_reachability.h"
#include "brokers/placement/fan_out_request.h"
#include "brokers/storage/group_commit_timer.h"
#include "brokers/storage/lengthy_jobs.h"
#include "brokers/storage/storage_upkeep.h"
#include "brokers/topic/topic.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

class MapHosts;

// Sessions are in hub.cc, their requests in hub_notes.cc, the lives of topics in hub_topics.cc,
// listings and reports in hub_report.cc, and other brokers in hub_relay.cc.
class Hub final : Topic::Observer, sync::Link::Handler {
 public:
  using Logger = std::function<void(const std::string&)>;
  struct Setup {
    std::optional<storage::Catalog> stored;  // Nothing if there is no storage.
    // Since 1970, for the commits of shared maps. By default, what the steady clock says.
    std::function<int64_t()> wall_micros;
    Policy policy;  // It takes the place of BrokerOptions::access.
    std::function<uint64_t()> keys_refused;
    size_t compact_bytes = size_t{4} << 20;
    // For heavy steps. It outlives the hub. With none, they run inside the hub's calls.
    sync::Executor* executor = nullptr;
    size_t heavy_work = sync::kHeavyWork;
    bool lengthy_batches = false;    // The owner calls TakeLengthyBatch.
    Dial dial;                       // For a relay, or a cluster.
    std::optional<Locator> cluster;  // Then `stored` is set too, with only the prefixes.
  };

  Hub(BrokerOptions options, wire::MessageSink& outlet, Logger logger, uint64_t seed, Time now);
  Hub(BrokerOptions options, wire::MessageSink& outlet, Logger logger, uint64_t seed, Time now,
      Setup setup);
  ~Hub() override;

  // Acts on a message, and sends most of what follows from it.
  void Receive(const wire::Message& message, Time now);
  // Call it by Deadline(), after Receive has had what is waiting.
  void OnTimer(Time now);
  Time Deadline() const;
  // A network that Setup::dial made may have something to read, at the next OnTimer.
  void WakeUplinks();

  // Nothing if there is no work for storage, or the last batch is not finished, or more writes are
  // expected by Deadline().
  std::optional<storage::Batch> TakeBatch(Time now);
  // After TakeBatch: one lengthy job, which runs beside that and any other batch.
  std::optional<storage::Batch> TakeLengthyBatch() { return lengthy_.Take(); }
  // Takes a batch back after it has run. It sends nothing, so that the next one can start first.
  void Finish(storage::Batch batch, Time now);
  bool storing() const {
    return batch_out_ || !jobs_due_.empty() || upkeep_.holds_removals() || lengthy_.any() ||
           offloaders_.active();
  }
  absl::Status health() const;

  // Ends whatever it does not allow.
  void SetPolicy(Policy policy, Time now);

  // ---- For a broker of a cluster.
  // Ignored for a topic that is not in memory.
  void Place(const std::string& topic, Home home, Time now);
  // The endpoints of the live brokers, this one among them.
  void SetMembers(std::vector<std::string> endpoints, Time now);
  void SetPrefixes(std::vector<storage::Prefix> prefixes, Time now);
  // What listings say of a topic that no broker has in memory. Nothing once it is erased.
  void SetStored(const std::string& topic, std::optional<storage::Record> record, Time now);
  // From then on it ends all sessions and opens none, but keeps its topics. It starts with none.
  void SetLease(Time until, Time now);

  struct Stats {
    size_t history_bytes = 0;
    size_t most_unread_bytes = 0;  // By any one peer.
    uint64_t divergences = 0;      // Of its own replicas.
    size_t loaded_topics = 0;
    size_t closing_sessions = 0;
    uint64_t deferred_flushes = 0;
    sync::OffloaderSet::Counters heavy;
  };
  Stats stats() const;

 private:
  // ---- Sessions.
  void Dispatch(const wire::Message& message);
  void OnHello(const fb::Envelope& envelope, const wire::Message& message);
  void RenewToken(std::string_view token);
  std::optional<bool> HasRoom();
  Time SoonDue() const;
  void DropFormerSession(uint64_t session, std::string_view key);
  // Ends the sender's session unless its budget has `afforded` a request, or it has no limit.
  bool CheckRate(ClientSession& peer, bool afforded);
  bool WithinLimits(const fb::Envelope& envelope, const wire::Message& message);
  void Greet(std::string_view route, uint64_t session, fb::GreetingT greeting);
  Duration TimeToReturn(const ClientSession& peer) const;
  void Drop(ClientSession& peer);
  struct EndedPeer {
    std::map<std::string, ClientSession, std::less<>>::node_type node;
    bool deliberate;
    Duration keep;
  };
  // Closes a bounded number of its channels. True if none is left.
  bool CloseSome(EndedPeer& ended);
  void FlushDeferred();
  void Settle();
  void SetAlarm(ClientSession& peer);
  void OnRefusal(const Refusal& refusal, std::string_view user);
  void Log(const std::string& line) override;

  // ---- Requests.
  void OnNote(const fb::Note& note) override;
  template <class Request>
  std::optional<Requester> AskerOf(const Request& note, bool local = false);
  absl::Status Permit(const ClientSession& peer, const Requester& asker, Right right,
                      std::string_view topic) const;
  bool Open(uint32_t channel, bool takeover = false);
  bool Check(uint32_t channel, const Requester& asker, Right right, std::string_view topic);
  Topic* Join(uint32_t channel, const Requester& asker, std::string_view name, Right right,
              bool takeover = false);
  Topic* TopicOf(uint32_t channel) const;
  void Close(ClientSession& peer, uint32_t channel, bool deliberate = true, Duration keep = {});
  void OnSubscribe(const fb::Subscribe& note);
  void OnRenew(const fb::Renew& note);
  bool AuthorityIsSwamped(const Topic& topic) const;
  bool RefuseIfSwamped(Topic& topic, uint32_t channel, size_t added_bytes);
  void OnVerdict(const fb::Verdict& note);
  void OnView(const fb::View& note);
  void OnInputs(const fb::Inputs& note);
  void OnPublish(const fb::Publish& note);
  void OnRemove(const fb::Remove& note);
  void OnServe(const fb::Serve& note);
  absl::Status MayServe(const ClientSession& peer, const Requester& asker,
                        std::string_view prefix) const;

  // ---- Topics.
  bool Exists(std::string_view name) const;
  size_t CountTopics() const;
  Topic& Load(std::string_view name);
  void Stir(Topic& topic) override;
  void OnJobDue(Topic& topic) override;
  void Review(Topic& topic);
  void Unload(Topic& topic);
  void CloseHost(Topic& topic);
  void ReviewHost(Topic& topic, bool expired);
  bool NeedsReview(Topic& topic) const;
  void ServeTopicTimers();
  // How much longer a vacant topic is needed for its writers' records. Zero if it can go.
  Duration RetentionLeft(const Topic& topic) const;
  // Loads an unloaded topic that may be due for removal, if it is time to.
  void VisitVacant();
  void ScrubStored();
  void MarkServed(std::string_view prefix);
  void RunHost();

  // ---- Listings and reports.
  // `admitted` if the asker is, or the topic needs no admission.
  bool MaySee(const ClientSession& peer, const Requester& asker, std::string_view topic,
              bool admitted) const;
  bool NeedsAdmission(const storage::Record& record) const;
  bool NeedsAdmission(const Topic& topic) const;
  // Runs a slice of it now, and the rest at later turns.
  void Scan(TopicScan scan);
  bool RunSlice(TopicScan& scan);
  void StartWatch(const fb::Watch& watch, const Requester& asker);
  void Inspect(const fb::Inspect& note);
  void OnListingChanged(Topic& topic) override;
  // Without `changed`, only who is admitted to it has.
  void TellWatchers(Topic& topic, bool changed);

  // ---- Other brokers.
  Uplink& UplinkTo(const std::string& endpoints);
  void RunUplinks();
  void ReviewMembers();
  Time UplinksDue() const;
  void Move(Topic& topic, Home home);
  // Whether a request about a prefix is for others to answer.
  bool Surveys(bool local) const { return upstream_ != nullptr || (cluster_ && !local); }
  std::vector<Uplink*> Respondents();
  void StartSurvey(FanOutRequest::Kind kind, uint32_t channel, std::string_view prefix,
                   const Requester& asker, bool admits = false);
  void EndSurvey(Seat seat);
  void OnErased(const Topic& topic) override;
  void CheckLease();
  void TurnAway(std::string_view route, uint64_t nonce);

  const BrokerOptions options_;
  wire::MessageSink& outlet_;
  const Logger logger_;
  const Time started_;
  const uint32_t id_;
  Time now_;
  ServingClock clock_{now_};
  sync::OffloaderSet offloaders_;
  const Topic::Setting setting_;
  const std::function<int64_t()> wall_micros_;
  const std::function<uint64_t()> keys_refused_;
  Policy policy_;
  std::mt19937_64 random_;
  Time next_timer_ = wire::kNever;  // For topics.
  Time next_sweep_;
  Time next_roll_call_;
  bool roll_call_found_room_ = false;

  const Dial dial_;
  const std::optional<Locator> cluster_;
  std::map<std::string, Uplink> uplinks_;  // They outlive the topics and surveys that use them.
  Uplink* upstream_ = nullptr;
  MemberReachability members_;
  Records catalog_;        // All that the cluster has stored.
  size_t catalogued_ = 0;  // How many of those are in memory.
  Time lease_until_;
  bool lapsed_;
  Time next_advice_ = wire::kNever;
  Time loop_seen_ = Time::min();
  std::map<Seat::Key, std::unique_ptr<FanOutRequest>> surveys_;
  std::vector<std::unique_ptr<FanOutRequest>> ended_surveys_;

  std::map<std::string, Topic, std::less<>> topics_;
  Records unloaded_;
  VacantTopics vacant_;
  Time next_visit_;
  // When to plan visits to the topics that were stored before this broker started.
  Time first_visits_ = now_ + std::min<Duration>(options_.remember, std::chrono::hours(1));
  std::set<std::string> contested_;  // Topics with a claim that waits for a time.
  std::vector<Topic*> stirred_;
  std::vector<Topic*> jobs_due_;
  std::string last_scrubbed_;
  bool batch_out_ = false;
  storage::LengthyJobs lengthy_;
  GroupCommitTimer gathering_;
  bool prefixes_failed_ = false;
  StorageUpkeep upkeep_;
  std::map<std::string, absl::Status> damaged_;
  PrefixRegistry services_;
  std::unique_ptr<MapHosts> host_;  // Made when the first map is asked for.

  Roster roster_;
  std::map<std::string, ClientSession, std::less<>> peers_;
  std::deque<EndedPeer> ended_peers_;  // Those with channels still to close.
  uint64_t deferred_flushes_ = 0;
  size_t flushed_bytes_ = 0;                                    // In this turn.
  std::map<std::pair<Time, uint64_t>, ClientSession*> alarms_;  // By time and session.
  std::vector<ClientSession*> watchers_;
  TopicScans scans_;
  ClientSession* sender_ = nullptr;  // Of the message in hand.
  size_t host_peers_ = 0;
  RefusalCounts refusals_{};
  Time refusals_logged_until_;
};

}  // namespace mirrorbus::broker
