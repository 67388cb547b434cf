// The programs that use a simulated cluster. Each commit's tick says who made it, and when.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "tests/simulation/programs/process.h"

namespace mirrorbus::sim {

// A publisher of one topic, which may be on standby.
class Contender : public Process {
 public:
  Contender(Net& net, const std::string& topic, const PublishOptions& options);

  // With `writing`, it commits a few times a second.
  void Step(bool writing);
  const Publisher& publisher() const { return publisher_; }
  bool live() const { return publisher_.state() == PublisherState::kLive; }
  bool has_stood_by() const { return has_stood_by_; }
  // It has the topic, and a commit of its own has been acked.
  bool settled() const { return live() && acked_; }
  // When the topic's home last granted it the topic, or acked all its commits.
  Time served_at() const { return served_at_; }

 private:
  Publisher publisher_;
  bool has_stood_by_ = false;
  bool committed_ = false;
  bool acked_ = false;
  bool awaits_answer_ = true;
  Time served_at_;
  Time next_commit_;
};

// Serves a prefix in the documented way: it publishes each topic while that has subscribers.
class BackEnd : public Process {
 public:
  BackEnd(Net& net, const std::string& prefix, bool durable);

  void Step();
  // Ends as a program that exits does.
  void Stop();
  // Its latest commit's, once that is acked.
  std::optional<uint64_t> TickOf(const std::string& topic) const;
  size_t topics() const { return documents_.size(); }
  std::string Describe() const;

 private:
  struct Document {
    Publisher publisher;
    bool committed = false;  // Since it last became live.
  };

  std::optional<Service> service_;
  std::map<std::string, Document> documents_;
};

// Watches the directory, and mirrors the topics that it is told to.
class Reader : public Process {
 public:
  explicit Reader(Net& net) : Process(net, true), directory_(bus_.Watch().value()) {}

  void Step() { Poll(); }
  void Open(const std::string& topic);
  void Close(const std::string& topic) { mirrors_.erase(topic); }
  const std::map<std::string, Mirror>& mirrors() const { return mirrors_; }
  bool Shows(const std::string& topic, std::optional<uint64_t> tick) const;
  // Nothing if the topic is not listed.
  std::optional<bool> ListsPublisherOf(const std::string& topic) const;
  const Directory& directory() const { return directory_; }

 private:
  Directory directory_;
  std::map<std::string, Mirror> mirrors_;
};

// Increments a counter in a map that a broker hosts.
class Clicker : public Process {
 public:
  Clicker(Net& net, const std::string& topic);

  void Step();
  void Click();
  bool Settled();
  int64_t confirmed() const { return confirmed_; }

 private:
  Mirror mirror_;
  int64_t issued_ = 0;
  int64_t confirmed_ = 0;
};

}  // namespace mirrorbus::sim
