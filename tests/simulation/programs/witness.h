// A subscriber that holds its mirror to every promise.
#pragma once

#include <optional>
#include <set>

#include "lib/sync/receive/frame_assembler.h"
#include "lib/wire/envelope.h"
#include "tests/simulation/programs/event_judge.h"
#include "tests/simulation/programs/model.h"
#include "tests/simulation/programs/process.h"
#include "tests/simulation/programs/tier_judge.h"

namespace mirrorbus::sim {

class Witness : public Process {
 public:
  Witness(Net& net, bool via_broker, const SubscribeOptions& options, const PublishOptions& topic,
          const Ledger& ledger);

  void Step(Duration step);
  // Perhaps changes its view, and sends inputs.
  void Act(Dice& dice, int percent_in_tiers);
  void WishForTiers(Dice& dice);
  // Flips a bit in one of the mirror's entities.
  void Damage(Dice& dice);
  bool Converged();

  Mirror& mirror() { return mirror_; }
  uint64_t events_delivered() const { return events_.delivered(); }
  const TierJudge& tiers() const { return tiers_; }
  int damages() const { return damages_; }
  uint64_t view_changes() const { return view_changes_; }
  uint64_t inputs_unknown() const { return inputs_unknown_; }
  int returns_to_verified() const { return returns_; }

 private:
  template <class T>
  void Replay(const Change<T>& change);
  void OnCommit(const CommitInfo& commit, bool verified);
  void Overhear(const wire::Message& message);
  void CheckSecrets(const wire::Frame& frame) const;
  void CheckViewAndInputs();
  void CheckTiers();
  Prints Visible(Prints prints) const;
  void CheckAcks(const wire::Message& message);

  const Ledger& ledger_;
  const bool hold_on_gap_;
  const bool via_broker_;
  const bool authority_;
  const bool assigned_;
  std::optional<std::vector<Cell>> wish_;
  Mirror mirror_;
  EventJudge events_;
  TierJudge tiers_{mirror_, ledger_};
  std::vector<Tier> wished_tiers_;  // Empty unless `wish_` is in tiers.
  std::multiset<Print> replayed_;
  std::set<uint64_t> verified_digests_;
  std::optional<CommitInfo> last_;
  bool last_verified_ = false;
  sync::FrameAssembler assembler_;  // Of the frames that it overhears.
  uint64_t overheard_ = 0;          // The newest live frame that reached it in this step.
  bool disturbed_ = false;
  wire::EnvelopeReader reader_;
  uint64_t session_ = 0;  // Its tag.
  int returns_ = 0;
  uint64_t view_changes_ = 0;
  uint64_t inputs_sent_ = 0;
  uint64_t inputs_unknown_ = 0;
  uint64_t last_unknown_ = 0;
  uint64_t settled_ = 0;

  struct Flaw {
    Print good;
    Print bad;
    Duration unnoticed{};
  };
  std::optional<Flaw> flaw_;
  int damages_ = 0;
};

}  // namespace mirrorbus::sim
