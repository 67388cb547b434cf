// A client that writes at random, and holds its predictions and outcomes to every promise.
#pragma once

#include <deque>
#include <string>

#include "tests/simulation/bank.h"
#include "tests/simulation/process.h"

namespace mirrorbus::sim {

class Customer : public Process {
 public:
  // With `hosted`, the broker is the authority: there are no accounts, vetoes or statements.
  Customer(Net& net, bool hosted, int number, Annals& annals, Dice& dice);

  void Step();
  void Write();
  bool Settled() const { return pending_.empty() && mirror_.state() == MirrorState::kVerified; }
  Books books() { return BooksOf(mirror_, !hosted_); }
  const Mirror& mirror() const { return mirror_; }

 private:
  Order Invent();
  void Settle(size_t number, const Outcome& outcome);
  void CheckAgainstStatement(size_t number, const Outcome& outcome) const;
  void CheckPrediction(const Books& shown) const;
  Balances Own(Balances map) const;

  const bool hosted_;
  const int number_;
  const std::string name_;
  Annals& annals_;
  Dice& dice_;
  Mirror mirror_;
  std::deque<size_t> pending_;
  Books heard_;      // What listeners gave.
  Books confirmed_;  // The effect of its confirmed writes to the map.
};

}  // namespace mirrorbus::sim
