// An authority that runs mutators and vetoes writes, and notes what it means each commit to be.
#pragma once

#include <utility>
#include <vector>

#include "tests/simulation/programs/bank.h"
#include "tests/simulation/programs/process.h"
#include "tests/simulation/simulation.h"

namespace mirrorbus::sim {

class Banker : public Process {
 public:
  Banker(Net& net, const PublishOptions& options, int number, Annals& annals, Dice& dice,
         Tally& tally);

  // While `reckless`, its edits stay open for a while and are now and then abandoned.
  void Step(bool reckless);
  bool excused() const { return Excused(publisher_, number_); }
  bool AtRest() const;

 private:
  void Begin();
  absl::Status Run(size_t number, Transaction& transaction);
  absl::Status Finish(size_t number, Transaction& transaction);
  void Commit();

  const int number_;
  Annals& annals_;
  Dice& dice_;
  Tally& tally_;
  Publisher publisher_;
  Statement open_;
  bool begun_ = false;
  bool owes_commit_ = true;
  uint64_t last_tick_ = 0;
  std::vector<std::pair<size_t, Deferred>> waiting_;
  // The library catches what a mutator throws, so a promise that is broken there waits here.
  const char* broken_ = nullptr;
};

}  // namespace mirrorbus::sim
