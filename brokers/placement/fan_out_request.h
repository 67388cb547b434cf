// A request about a prefix, put to the upstream or to every broker of the cluster, whose answers
// reach the client as if they were one broker's.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "brokers/sessions/client_session.h"
#include "brokers/storage/database.h"
#include "brokers/topic/remote/uplink.h"

namespace mirrorbus::broker {

using Records = std::map<std::string, storage::Record, std::less<>>;

std::unique_ptr<fb::TopicEntryT> EntryOfRecord(const storage::Record& record);

// It outlasts the sessions of its uplinks: an answer that comes again is compared with the last.
// In a cluster it does not wait for a broker that is unreachable or refuses, while another answers.
class FanOutRequest {
 public:
  enum class Kind { kWatch, kServe, kRemove };
  struct Terms {
    Kind kind = Kind::kWatch;
    Seat seat;
    std::string prefix;  // For a removal, with its star.
    Requester asker;
    uint32_t broker_id = 0;
    bool local = false;     // Each broker answers for itself alone.
    const Records& stored;  // What a watch lists of topics that no broker does.
    bool admits = false;    // As in Serve.
    // `record` is null for a topic that a respondent lists, which has seen to admission.
    std::function<bool(std::string_view topic, const storage::Record* record)> visible;
    std::function<bool(const Uplink*)> unreachable;
    // It has nothing more to say. The owner ends the channel, and drops it later.
    std::function<void(const absl::Status&)> on_end;
  };

  explicit FanOutRequest(Terms terms);
  ~FanOutRequest();

  const Terms& terms() const { return terms_; }
  // Whom to ask. Call it at once, and whenever that changes.
  void Ask(const std::vector<Uplink*>& uplinks);
  // Asks those again that refused. Call it now and then, and when Terms::unreachable changes.
  void Review();
  // Terms::stored has changed for this topic.
  void OnStored(const std::string& topic);
  // From the client that serves the prefix.
  void OnVerdict(const fb::Verdict& verdict);
  // Closes its channels. It then does nothing more.
  void Stop();

 private:
  class Respondent;

  bool Missing(const Respondent& respondent) const;
  // Those that this broker, or one above it, has to do without.
  uint32_t CountMissing() const;
  bool Answered() const;
  bool Named(const std::string& topic) const;
  void OnListing(Respondent& from, const fb::Listing& listing);
  void OnDemand(Respondent& from, const fb::Demand& demand);
  void OnApplicant(Respondent& from, const fb::Applicant& applicant);
  void DropApplicants(Respondent& of);
  void OnOutcome(Respondent& from, const absl::Status& outcome);
  void List(std::unique_ptr<fb::TopicEntryT> entry);
  void Unlist(const std::string& topic);
  void SendListing(bool complete);
  void Conclude();
  void ConcludeIfChanged();

  const Terms terms_;
  std::vector<std::unique_ptr<Respondent>> respondents_;
  fb::ListingT listing_;
  std::set<std::string> shown_;  // The client hears that a topic is gone only if it knows of it.
  bool complete_ = false;        // The client has had its first, whole answer.
  uint32_t missing_ = 0;         // CountMissing() as of the last listing or conclusion.
  bool stopped_ = false;
  absl::Status removal_;
};

}  // namespace mirrorbus::broker
