// A request about a prefix, put to the upstream or to every broker of the cluster, whose answers
// reach the client as if they were one broker's.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "brokers/directory/topic_registry.h"
#include "brokers/sessions/client_session.h"

namespace mirrorbus::broker {

std::unique_ptr<fb::TopicEntryT> EntryOfRecord(const storage::TopicRecord& record);
std::unique_ptr<fb::TopicEntryT> EntryOfGone(const std::string& topic);

// It outlasts the sessions of its uplinks: an answer that comes again is compared with the last.
// In a cluster it does not wait for a broker that is unreachable or refuses, while another answers.
class FanOutRequest {
 public:
  enum class Kind { kWatch, kServe, kRemove };
  struct Parts {
    const BrokerContext& context;
    const Placement& placement;
    UplinkPool& uplinks;
    const TopicRegistry& topics;  // For the records of topics that no broker lists.
  };
  struct Terms {
    Kind kind = Kind::kWatch;
    SessionChannel id;
    std::string prefix;  // For a removal, with its star.
    Requester requester;
    bool admits = false;  // As in Serve.
  };
  // Called when the request has its outcome. The owner ends the channel, and destroys it later.
  using OnEnd = std::function<void(const absl::Status&)>;

  FanOutRequest(const Parts& parts, Terms terms, OnEnd on_end);
  ~FanOutRequest();

  const Terms& terms() const { return terms_; }
  // Asks the placement's brokers. Call it at once, and whenever those change.
  void AskBrokers(Time now);
  // Asks those again that refused. Call it now and then, and when a broker becomes unreachable.
  void Review();
  void OnClusterRecordChanged(const std::string& topic);
  // From the client that serves the prefix.
  void OnVerdict(const fb::Verdict& verdict);
  // Closes its channels. It then does nothing more.
  void Stop();

 private:
  class Respondent;

  bool Missing(const Respondent& respondent) const;
  // Counts the brokers whose answers this broker, or one above it, has to do without.
  uint32_t CountMissing() const;
  bool Answered() const;
  // Whether the answer of some respondent has the topic.
  bool Named(const std::string& topic) const;
  bool MaySee(std::string_view topic, bool admitted) const;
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

  const Parts& parts_;
  const Terms terms_;
  const OnEnd on_end_;
  std::vector<std::unique_ptr<Respondent>> respondents_;
  fb::ListingT listing_;
  std::set<std::string> shown_;  // The client hears that a topic is gone only if it knows of it.
  bool complete_ = false;        // The client has had its first, whole answer.
  uint32_t missing_ = 0;         // CountMissing() as of the last listing or conclusion.
  bool stopped_ = false;
  absl::Status removal_;
};

}  // namespace mirrorbus::broker
