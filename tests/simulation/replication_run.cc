#include <array>
#include <sstream>

#include "tests/simulation/programs/author.h"
#include "tests/simulation/programs/witness.h"
#include "tests/simulation/stage.h"

namespace mirrorbus::sim {
namespace {

using std::chrono::seconds;

class ReplicationRun : Stage {
 public:
  ReplicationRun(const Scenario& scenario, Tally& tally)
      : Stage(scenario, tally),
        via_broker_(layout_ == Layout::kPlain
                        ? scenario.tiers || scenario.seed % 2 == 0
                        : layout_ == Layout::kCluster || scenario.seed % 8 != 0),
        steady_(scenario.steady_loss.has_value()),
        percent_in_tiers_(scenario.tiers ? 90 : 30) {
    // Tiers trail only while the broker's history has room.
    if (scenario.tiers && dice_.Percent(80)) broker_options_.history_bytes = 1 << 24;
    // Most runs are small. Some have several ranges of slots, and some need frames in several
    // pieces.
    const int size = dice_.Below(100);
    workload_ = size < 70   ? Workload{8, 40, 4}
                : size < 90 ? Workload{8, 1200, 4}
                : size < 98 ? Workload{150, 20, 4}
                            : Workload{10, steady_ ? 40000U : 150000U, 2};
    workload_.roaming = scenario.tiers;
    topic_ = {.history_bytes = broker_options_.history_bytes,
              .authority = via_broker_ && dice_.Percent(50),
              .grace = dice_.Pick({seconds(0), seconds(2), seconds(10)})};
    topic_.assign_views = topic_.authority && dice_.Percent(40);
    topic_.events = true;
    if (dice_.Percent(40)) topic_.event_retention = std::chrono::milliseconds(300);
    if (dice_.Percent(20)) topic_.event_bytes = 1024;
    topic_.durable = layout_ == Layout::kCluster || (via_broker_ && !steady_ && dice_.Percent(35));
    if (topic_.durable) AddDisk();
    StartBrokers(/*direct=*/!via_broker_);
    StartAuthor();
    for (auto& witness : witnesses_) StartWitness(witness);
  }

  ~ReplicationRun() {
    tally_.commits += ledger_.size();
    for (auto& witness : witnesses_) Retire(witness);
    if (author_) author_->Kill(true);
  }

  void Go() {
    const Time calm =
        net_.now() + (steady_ ? seconds(20) : dice_.Pick({seconds(1), seconds(2), seconds(6)}));
    while (net_.now() < calm) {
      if (!steady_ && dice_.Percent(2)) Disturb();
      if (layout_ != Layout::kPlain && dice_.Percent(1)) DisturbLayout();
      Step(true);
    }
    Calm();
    // The publisher goes on for a while in some runs, and falls idle at once in others.
    const Time idle = calm + dice_.Pick({seconds(0), seconds(0), seconds(1)});
    while (net_.now() < idle || !Converged()) {
      if (net_.now() > calm + kMostToConverge) {
        throw std::runtime_error("every mirror converges once faults stop; but " + Describe());
      }
      Step(net_.now() < idle);
    }
  }

 private:
  void StartAuthor() {
    PublishOptions options = topic_;
    if (via_broker_) {
      options.if_taken = dice_.Pick({IfTaken::kStandby, IfTaken::kReplace});
      options.take_over = authors_ > 0 && dice_.Percent(50);
      tally_.takeovers += options.take_over ? 1 : 0;
    }
    author_ =
        std::make_unique<Author>(net_, via_broker_, options, workload_, ++authors_, ledger_, dice_);
  }

  void StartWitness(std::unique_ptr<Witness>& witness) {
    const bool served = via_broker_ || layout_ != Layout::kPlain;
    SubscribeOptions options{.hold_on_gap = dice_.Percent(30),
                             .max_rate = served && dice_.Percent(20) ? 5.0 : 0.0,
                             .join = topic_.authority && dice_.Percent(80)};
    if (served && dice_.Percent(40)) options.view = {{1 + dice_.Below(3)}};
    witness = std::make_unique<Witness>(net_, served, options, topic_, ledger_);
    if (served && dice_.Percent(percent_in_tiers_)) witness->WishForTiers(dice_);
  }

  void Retire(std::unique_ptr<Witness>& witness) {
    const MirrorStats stats = witness->mirror().stats();
    for (const auto counter :
         {&MirrorStats::frames_lost, &MirrorStats::stale_refs, &MirrorStats::divergences,
          &MirrorStats::baselines, &MirrorStats::repairs, &MirrorStats::range_repairs}) {
      tally_.mirrors.*counter += stats.*counter;
    }
    ++tally_.mirror_count;
    tally_.returns_to_verified += witness->returns_to_verified();
    tally_.events += witness->events_delivered();
    tally_.events_missed += witness->mirror().events_missed();
    tally_.trailing_states += witness->tiers().trailing_states();
    tally_.tier_crossings += witness->tiers().crossings();
    tally_.damages += witness->damages();
    tally_.view_changes += witness->view_changes();
    tally_.inputs += witness->mirror().inputs_included();
    tally_.inputs_unknown += witness->inputs_unknown();
    witness->port().Kill(dice_.Percent(70));
    witness.reset();
  }

  Time Later() { return net_.now() + dice_.Millis(dice_.Pick({100, 1000, 1000, 12000})); }

  void Disturb() {
    std::unique_ptr<Witness>& witness = witnesses_[dice_.Below(witnesses_.size())];
    Process& process = author_ && dice_.Percent(30) ? static_cast<Process&>(*author_) : *witness;
    switch (dice_.Below(topic_.durable ? 10 : 9)) {
      case 0:
        process.port().deaf_until = Later();
        break;
      case 1:
        process.port().mute_until = Later();
        break;
      case 2:
        process.paused_until = Later();
        break;
      case 3:
      case 4:
        witness->Damage(dice_);
        break;
      case 5:
        witness->mirror().RequestBaseline();
        break;
      case 9:
        BreakDisk();
        break;
      default:
        Restart(witness);
    }
  }

  void Restart(std::unique_ptr<Witness>& witness) {
    ++tally_.restarts;
    const int victim = dice_.Below(3);
    if (victim == 0 && author_) {
      author_->Kill(dice_.Percent(70));
      author_.reset();
      author_returns_ = net_.now() + dice_.Millis(500);
    } else if (victim == 1 && net_.hub() != nullptr) {
      CrashBroker();
    } else {
      Retire(witness);
      StartWitness(witness);
    }
  }

  void Step(bool writing) {
    Advance();
    if (author_ && author_->excused()) author_.reset();
    if (!author_ && net_.now() >= author_returns_) StartAuthor();
    if (author_) author_->Step(writing);
    for (const auto& witness : witnesses_) {
      witness->Step(kStep);
      if (writing) witness->Act(dice_, percent_in_tiers_);
    }
    for (size_t number = 0; number < kBrokers; ++number) {
      if (const broker::Hub* hub = net_.hub(number)) CheckBounds(hub->stats());
    }
  }

  void CheckBounds(const broker::Hub::Stats& stats) const {
    // Beyond its limit, history may hold the last commit and a stream's stamps.
    Require(stats.history_bytes <= broker_options_.history_bytes + 64 * (workload_.entities + 128),
            "history is bounded");
    Require(stats.most_unread_bytes <= sync::SendWindow::kMaxBytes, "a peer's backlog is bounded");
  }

  std::string Describe() {
    std::ostringstream text;
    text << "the publisher is at tick " << ledger_.size() - 1 << " with "
         << author_->publisher().unacked_commits() << " unacked";
    for (const auto& witness : witnesses_) {
      const Mirror& mirror = witness->mirror();
      text << ", a mirror is " << ToString(mirror.state()) << " at " << mirror.last_commit().tick;
    }
    return text.str();
  }

  bool Converged() {
    return author_ && author_->committed() && author_->publisher().unacked_commits() == 0 &&
           std::all_of(witnesses_.begin(), witnesses_.end(),
                       [](const auto& witness) { return witness->Converged(); });
  }

  const bool via_broker_;  // The publisher.
  const bool steady_;
  const int percent_in_tiers_;
  PublishOptions topic_;
  Workload workload_;
  Ledger ledger_;
  int authors_ = 0;
  std::unique_ptr<Author> author_;
  std::array<std::unique_ptr<Witness>, 3> witnesses_;
  Time author_returns_;
};

}  // namespace

void SimulateReplication(const Scenario& scenario, Tally& tally) {
  ReplicationRun(scenario, tally).Go();
}

}  // namespace mirrorbus::sim
