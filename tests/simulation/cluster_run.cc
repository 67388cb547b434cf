// Several topics on a cluster whose brokers and database fail, while their programs stay healthy.
#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/simulation/programs/tenants.h"
#include "tests/simulation/stage.h"

namespace mirrorbus::sim {
namespace {

constexpr Duration kClusterStep = std::chrono::milliseconds(20);
constexpr char kDocumentPrefix[] = "doc/";
constexpr size_t kDocuments = 4;
constexpr char kClickedTopic[] = "clicks";

// Half of the runs have one fault at a time, and wait after each until everything is served. In the
// others faults overlap, and so can keep a holder away for longer than its timeout.
class ClusterRun : Stage {
 public:
  ClusterRun(const Scenario& scenario, Tally& tally)
      : Stage(scenario, tally), one_at_a_time_(scenario.seed % 2 == 0) {
    AddDisk();
    broker_options_.takeover = std::chrono::seconds(dice_.Pick({2, 5}));
    if (dice_.Percent(25)) full_broker_ = dice_.Below(kBrokers);
    StartBrokers();
    net_.faults = {.loss = dice_.Pick({0, 0, 2}),
                   .duplication = dice_.Pick({0, 10}),
                   .jitter_ms = dice_.Pick({0, 30}),
                   .sync_ms = dice_.Pick({0, 100}),
                   .database_ms = dice_.Pick({0, 20}),
                   .database_loss = one_at_a_time_ ? 0 : dice_.Pick({0, 2})};
    cluster_->tables.pruning_fails = dice_.Percent(25);
    net_.entrance = [this] { return Endpoints(); };
    for (size_t i = 0; i < posts_.size(); ++i) {
      posts_[i] = {.topic = absl::StrCat("held/", i), .durable = dice_.Percent(50)};
      posts_[i].holder = NewContender(posts_[i], dice_.Pick({IfTaken::kFail, IfTaken::kStandby}));
    }
    durable_documents_ = dice_.Percent(50);
    back_end_ = std::make_unique<BackEnd>(net_, kDocumentPrefix, durable_documents_);
    clicker_ = std::make_unique<Clicker>(net_, kClickedTopic);
    for (auto& reader : readers_) StartReader(reader);
  }

  ~ClusterRun() {
    tally_.confirmed += clicker_->confirmed();
    for (Post& post : posts_) {
      Discard(post.holder);
      Discard(post.standby);
    }
    Discard(back_end_);
    Discard(old_back_end_);
    Discard(clicker_);
    for (auto& reader : readers_) Discard(reader);
  }

  void Go() {
    AwaitService("everything is served at first");
    for (int fault = 0; fault < (one_at_a_time_ ? 4 : 10); ++fault) {
      RunFor(dice_.Millis(1500));
      Disturb();
      if (one_at_a_time_) AwaitService("everything is served again after a fault");
    }
    AwaitService("everything is served again once faults stop");
    Await("what nobody wants is given up, and the served prefix is stored",
          [this] { return Leftover(); });
  }

 private:
  // A topic with a holder and a standby.
  struct Post {
    std::string topic;
    bool durable = false;
    std::unique_ptr<Contender> holder;  // Nothing from its death until the standby takes over.
    std::unique_ptr<Contender> standby;
  };

  template <class Program>
  static void Discard(std::unique_ptr<Program>& program, bool closed = true) {
    if (program) program->Kill(closed);
    program.reset();
  }

  // In any order.
  std::string Endpoints(std::optional<size_t> without = {}) {
    std::vector<size_t> numbers;
    for (size_t number = 0; number < kBrokers; ++number) {
      if (number != without)
        numbers.insert(numbers.begin() + dice_.Below(numbers.size() + 1), number);
    }
    return absl::StrJoin(numbers, ",");
  }

  std::unique_ptr<Contender> NewContender(const Post& post, IfTaken if_taken) {
    return std::make_unique<Contender>(
        net_, post.topic, PublishOptions{.if_taken = if_taken, .durable = post.durable});
  }

  std::string AnyDocument() { return absl::StrCat(kDocumentPrefix, dice_.Below(kDocuments)); }

  void StartReader(std::unique_ptr<Reader>& reader) {
    Discard(reader);
    reader = std::make_unique<Reader>(net_);
    for (const Post& post : posts_) reader->Open(post.topic);
    reader->Open(AnyDocument());
  }

  // ---- Faults.

  // Returns when it is over.
  Time Lasting(std::initializer_list<int> milliseconds) {
    const Time end = net_.now() + std::chrono::milliseconds(dice_.Pick(milliseconds));
    faults_end_ = std::max(faults_end_, end);
    return end;
  }

  void Disturb() {
    Post& post = posts_[dice_.Below(posts_.size())];
    size_t number = dice_.Below(kBrokers);
    if (dice_.Percent(50)) number = cluster_->HomeOf(post.topic).value_or(number);
    const uint64_t choice = dice_.Below(13);
    Log(absl::StrCat("fault ", choice, " of broker ", number, " or topic ", post.topic));
    if (choice <= 7 && number == absent_) return ComeOrGo(number);
    if (choice <= 1) End(number, /*gently=*/choice == 1, Lasting({20, 500, 5000}));
    if (choice == 2) net_.Pause(number, Lasting({1000, 5000, 12000}));
    if (choice == 3) cluster_->CutOff(number, Lasting({1000, 5000, 12000}));
    if (choice == 4) net_.Shun(number, Lasting({1000, 4000}));
    if (choice == 5) ShunForLong(number);
    if (choice == 6 || choice == 7) ComeOrGo(absent_.value_or(number));
    if (choice == 8) TakeDatabaseAway();
    if (choice == 9 && post.durable && post.holder) cluster_->LoseHome(post.topic);
    if (choice == 10) KillHolder(post);
    if (choice == 11) Deploy();
    if (choice == 12) {
      cluster_->tables.expulsions_fail_until = Lasting({6000});
      if (number != absent_) End(number, /*gently=*/false, Lasting({500}));
    }
    tally_.restarts += choice <= 1 ? 1 : 0;
  }

  // A full broker and one other could not serve through the other's faults.
  void ComeOrGo(size_t number) {
    if (full_broker_) return;
    ++tally_.comings_and_goings;
    absent_ = absent_ ? std::nullopt : std::optional(number);
    End(number, /*gently=*/dice_.Percent(50), absent_ ? wire::kNever : Lasting({20}));
  }

  void TakeDatabaseAway() {
    const Time end = Lasting({1000, 5000, 12000});
    for (size_t number = 0; number < kBrokers; ++number) cluster_->CutOff(number, end);
  }

  void KillHolder(Post& post) {
    if (post.standby && post.standby->has_stood_by()) Discard(post.holder, dice_.Percent(50));
  }

  // The new back end starts before the old one ends.
  void Deploy() {
    if (old_back_end_) return;
    ++tally_.deploys;
    old_back_end_ = std::exchange(
        back_end_, std::make_unique<BackEnd>(net_, kDocumentPrefix, durable_documents_));
    old_back_end_ends_ = Lasting({20, 500, 3000});
  }

  // While the others cannot reach one broker, they list topics, take services and open new topics.
  void ShunForLong(size_t number) {
    if (!one_at_a_time_) return net_.Shun(number, Lasting({12000}));
    ++tally_.probes;
    net_.Shun(number, wire::kNever);
    holders_may_be_away_ = true;
    RunFor(std::chrono::seconds(6));
    net_.entrance = [this, number] { return Endpoints(number); };
    const std::string prefix = absl::StrCat("new/", ++probes_, "/");
    auto server = std::make_unique<BackEnd>(net_, prefix, /*durable=*/false);
    auto reader = std::make_unique<Reader>(net_);
    net_.entrance = [this] { return Endpoints(); };
    for (int i = 0; i < 6; ++i) reader->Open(absl::StrCat(prefix, i));
    Await("a broker that the others cannot reach harms only its own topics", [&]() -> std::string {
      server->Step();
      reader->Step();
      for (const auto& [topic, mirror] : reader->mirrors()) {
        if (!reader->Shows(topic, server->TickOf(topic))) return topic + " is not served";
        if (reader->ListsPublisherOf(topic) != true) return topic + " is not listed";
      }
      for (size_t other = 0; other < kBrokers; ++other) {
        if (net_.hub(other) != nullptr && net_.hub(other)->health().ok() == (other == number))
          return absl::StrCat("broker ", other, " is wrong about its health");
      }
      return reader->directory().unreachable_brokers() == 1 ? "" : "the listing seems whole";
    });
    Discard(server);
    Discard(reader);
    net_.Shun(number, Lasting({20}));
  }

  // ---- Steps and checks.

  void RunFor(Duration time) {
    for (const Time end = net_.now() + time; net_.now() < end;) Step(/*busy=*/true);
  }

  void Step(bool busy) {
    Advance(kClusterStep);
    for (Post& post : posts_) StepPost(post);
    back_end_->Step();
    if (old_back_end_) old_back_end_->Step();
    if (old_back_end_ && net_.now() >= old_back_end_ends_) {
      if (dice_.Percent(70)) old_back_end_->Stop();
      Discard(old_back_end_, dice_.Percent(50));
    }
    clicker_->Step();
    for (const auto& reader : readers_) reader->Step();
    if (!busy) return;
    if (dice_.Percent(3)) clicker_->Click();
    std::unique_ptr<Reader>& reader = readers_[dice_.Below(readers_.size())];
    if (dice_.Below(100) == 0) reader->Open(AnyDocument());
    if (dice_.Below(100) == 0) reader->Close(AnyDocument());
    if (dice_.Below(500) == 0) StartReader(reader);
  }

  void StepPost(Post& post) {
    if (post.holder) post.holder->Step(/*writing=*/true);
    if (post.standby) post.standby->Step(/*writing=*/false);
    if (!post.standby && post.holder && post.holder->settled())
      post.standby = NewContender(post, IfTaken::kStandby);
    const bool taken = post.standby && post.standby->live() && post.standby->has_stood_by();
    if (post.holder && (taken || !post.holder->publisher().status().ok())) {
      RequireWasAway(post);
      Discard(post.holder);
    }
    // One that has never seen the holder may get the topic first, and gives it back.
    if (post.holder && post.standby && !post.standby->has_stood_by() &&
        !post.standby->publisher().status().ok())
      Discard(post.standby);
    if (!post.holder && post.standby && post.standby->live()) {
      ++tally_.takeovers;
      Log("the standby takes over " + post.topic);
      post.holder = std::move(post.standby);
    }
    if (post.standby && !post.standby->publisher().status().ok()) {
      throw std::runtime_error(
          absl::StrCat("a standby never fails; but that of ", post.topic,
                       " did: ", post.standby->publisher().status().message()));
    }
  }

  void RequireWasAway(const Post& post) const {
    const Duration away = net_.now() - post.holder->served_at();
    // The home may have last heard it a little before that, and has counted from then.
    const Duration timeout = broker_options_.client_timeout - std::chrono::seconds(1);
    if (away >= timeout && (holders_may_be_away_ || !one_at_a_time_)) return;
    throw std::runtime_error(absl::StrCat(
        "a healthy holder is never displaced; but that of ", post.topic, " was, ",
        away / std::chrono::milliseconds(1),
        " ms after it was last served: ", post.holder->publisher().status().ToString()));
  }

  // `obstacle` gives nothing once the wait is over.
  template <class Obstacle>
  void Await(const char* promise, Obstacle obstacle) {
    for (const Time limit = net_.now() + kMostToConverge;; Step(/*busy=*/false)) {
      const std::string cause = obstacle();
      if (cause.empty()) return;
      if (net_.now() > limit) throw std::runtime_error(absl::StrCat(promise, "; but ", cause));
    }
  }

  void AwaitService(const char* promise) {
    RunFor(faults_end_ - net_.now());
    // What programs show is of no account until they have been served since the faults.
    const Time calm = net_.now();
    clicker_->Click();
    Await(promise, [&] { return Unserved(calm); });
    holders_may_be_away_ = false;
  }

  std::string Unserved(Time since) {
    for (const Post& post : posts_) {
      if (!post.holder || !post.holder->settled() || post.holder->served_at() <= since)
        return post.topic + (post.holder ? "'s holder is not served" : " has no holder");
      if (!post.standby || post.standby->publisher().state() != PublisherState::kStandby)
        return post.topic + " has no standby";
    }
    if (!clicker_->Settled()) return "a write to a hosted map is not confirmed, or not once";
    for (const auto& reader : readers_) {
      if (std::string cause = Unseen(*reader, since); !cause.empty()) return cause;
    }
    for (size_t number = 0; number < kBrokers; ++number) {
      if (number == absent_) continue;
      if (net_.hub(number) == nullptr) return "a broker has yet to start";
      absl::Status health = cluster_->health(number);
      health.Update(net_.hub(number)->health());
      if (!health.ok()) return absl::StrCat("broker ", number, " says ", health.message());
    }
    return cluster_->tables.brokers.size() == kBrokers - (absent_ ? 1 : 0)
               ? ""
               : "a broker that has ended has a lease";
  }

  std::string Unseen(const Reader& reader, Time since) const {
    const uint64_t least_tick = since.time_since_epoch() / std::chrono::milliseconds(1);
    for (const auto& [topic, mirror] : reader.mirrors()) {
      const bool served = topic.starts_with(kDocumentPrefix);
      if (served ? !reader.Shows(topic, back_end_->TickOf(topic))
                 : mirror.state() != MirrorState::kVerified ||
                       mirror.last_commit().tick < least_tick) {
        return absl::StrCat("a mirror of ", topic, " is ", std::string(ToString(mirror.state())),
                            " at ", mirror.last_commit().tick, ";", back_end_->Describe());
      }
      if (reader.ListsPublisherOf(topic) != true) return topic + " is not listed with a publisher";
    }
    if (!reader.ListsPublisherOf(kClickedTopic)) return "the hosted topic is not listed";
    return reader.directory().unreachable_brokers() == 0 ? "" : "a listing lacks a broker";
  }

  std::string Leftover() {
    size_t wanted = 0;
    for (size_t i = 0; i < kDocuments; ++i) {
      const std::string topic = absl::StrCat(kDocumentPrefix, i);
      const bool open = std::ranges::any_of(
          readers_, [&topic](const auto& reader) { return reader->mirrors().contains(topic); });
      wanted += open ? 1 : 0;
      if (readers_[0]->ListsPublisherOf(topic).value_or(false) != open)
        return "the listing is wrong about " + topic;
    }
    if (back_end_->topics() != wanted) return "the back end has" + back_end_->Describe();
    const std::vector<storage::Prefix> stored = net_.disk->List().value().prefixes;
    return std::ranges::count(stored, std::string(kDocumentPrefix), &storage::Prefix::text) == 1
               ? ""
               : "the prefix is not stored";
  }

  void Log(const std::string& line) const {
    if (const auto log = net_.LogOf(kBrokers)) log(line);
  }

  const bool one_at_a_time_;
  bool durable_documents_ = false;
  std::optional<size_t> absent_;  // A broker that has gone, until it is told to come.
  Time faults_end_;
  // A holder that reaches its home only through another broker may not have, for long.
  bool holders_may_be_away_ = false;
  int probes_ = 0;

  std::array<Post, 3> posts_;
  std::unique_ptr<BackEnd> back_end_;
  std::unique_ptr<BackEnd> old_back_end_;
  Time old_back_end_ends_;
  std::unique_ptr<Clicker> clicker_;
  std::array<std::unique_ptr<Reader>, 2> readers_;
};

}  // namespace

void SimulateCluster(const Scenario& scenario, Tally& tally) { ClusterRun(scenario, tally).Go(); }

}  // namespace mirrorbus::sim
