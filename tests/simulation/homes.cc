#include "tests/simulation/homes.h"

#include "tests/simulation/process.h"

namespace mirrorbus::sim {

broker::Locator Homes::Join(size_t number) {
  hears_at_[number] = net_.now();
  return {.locate = [this, number](const std::string&) { hears_at_[number] = net_.now(); },
          .forget = [this, number](const std::string&) { net_.fence += number == home_ ? 1 : 0; }};
}

void Homes::Move() {
  broker::Hub* old = net_.hub(home_);
  if (old != nullptr && dice_.Percent(50)) {
    old->SetLease(net_.now(), net_.now());
  } else if (old != nullptr) {
    old->Place(kTopic, {}, net_.now());
  }
  home_ = dice_.Below(kBrokers);
  ++net_.fence;
  for (Time& time : hears_at_) time = net_.now() + dice_.Millis(500);
}

void Homes::Tell() {
  for (size_t number = 0; number < kBrokers; ++number) {
    broker::Hub* hub = net_.hub(number);
    if (hub == nullptr || net_.now() < hears_at_[number]) continue;
    hears_at_[number] = wire::kNever;
    broker::Home home{broker::Home::Kind::kAway, std::to_string(home_)};
    if (number == home_) {
      home = {.kind = broker::Home::Kind::kHere, .fence = net_.fence};
      const storage::Catalog stored = net_.disk->List().value();
      if (!stored.topics.empty()) home.stored = stored.topics.front();
    }
    hub->Place(kTopic, std::move(home), net_.now());
    hub->SetLease(wire::kNever, net_.now());
  }
}

}  // namespace mirrorbus::sim
