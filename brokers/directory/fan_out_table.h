// The requests about prefixes that this broker has passed on to other brokers, by channel.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "brokers/directory/fan_out_request.h"

namespace mirrorbus::broker {

class FanOutTable {
 public:
  explicit FanOutTable(FanOutRequest::Parts parts) : parts_(parts) {}

  void Start(FanOutRequest::Terms terms, Time now) {
    const SessionChannel id = terms.id;
    if (terms.kind != FanOutRequest::Kind::kWatch) id.session->serves.insert(id.channel);
    auto request = std::make_unique<FanOutRequest>(
        parts_, std::move(terms), [this, id](const absl::Status& outcome) { End(id, outcome); });
    (requests_[id] = std::move(request))->AskBrokers(now);
  }
  FanOutRequest* Find(SessionChannel id) const {
    const auto found = requests_.find(id);
    return found == requests_.end() ? nullptr : found->second.get();
  }
  // `visit` may end the request that it is given.
  void ForEach(const auto& visit) {
    for (auto it = requests_.begin(); it != requests_.end();) visit(*(it++)->second);
  }

  // The request may be in the middle of a call, so it is destroyed only by DestroyStopped.
  void Stop(SessionChannel id) {
    auto request = requests_.extract(id);
    if (!request) return;
    request.mapped()->Stop();
    stopped_.push_back(std::move(request.mapped()));
  }
  void DestroyStopped() { stopped_.clear(); }
  // Stops the request, and ends its client's channel.
  void End(SessionChannel id, const absl::Status& outcome) {
    Stop(id);
    id.session->watches.erase(id.channel);
    id.session->serves.erase(id.channel);
    id.session->End(id.channel, outcome);
  }

 private:
  const FanOutRequest::Parts parts_;
  std::map<ChannelId, std::unique_ptr<FanOutRequest>> requests_;
  std::vector<std::unique_ptr<FanOutRequest>> stopped_;
};

}  // namespace mirrorbus::broker
