// A client that writes at random, and holds its predictions and outcomes to every promise.
#pragma once

#include <deque>
#include <string>

#include "tests/simulation/programs/bank.h"
#include "tests/simulation/programs/process.h"
#include "tests/simulation/simulation.h"

namespace mirrorbus::sim {

class Customer : public Process {
 public:
  // What a client knows of its writes. One that restarts with a local store goes on with it.
  struct Memory {
    int number = 0;
    std::deque<size_t> pending;  // Orders.
    std::vector<size_t> confirmed;
    Books books;  // The effect of its confirmed writes to the map.
  };

  // With `hosted`, the broker is the authority: there are no accounts, vetoes or statements.
  Customer(Net& net, bool hosted, Memory memory, const std::string& store, Annals& annals,
           Dice& dice, Tally& tally);

  void Step();
  void Write();
  void Cancel();
  const Memory& memory() const { return memory_; }
  const std::string& store() const { return store_; }
  bool Settled() const {
    return memory_.pending.empty() && mirror_.state() == MirrorState::kVerified;
  }
  Books books() { return BooksOf(mirror_, !hosted_); }
  const Mirror& mirror() const { return mirror_; }

 private:
  Order Invent();
  void Settle(const PendingWrite& write, const Outcome& outcome);
  // Whether it was rejected for its deadline, a cancellation or a later write.
  bool CheckTakenBack(const Order& order, const Outcome& outcome);
  void ReleaseHeld();
  void CheckAgainstStatement(size_t number, const Outcome& outcome) const;
  void CheckPrediction(const Books& shown) const;
  Balances Own(Balances map) const;

  const bool hosted_;
  Memory memory_;
  const std::string store_;
  const std::string name_;
  Annals& annals_;
  Dice& dice_;
  Tally& tally_;
  Mirror mirror_;
  std::optional<Order> drag_;  // The next step, after a latest-only write.
  Books heard_;                // What listeners gave.
};

}  // namespace mirrorbus::sim
