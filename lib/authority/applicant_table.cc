#include "lib/authority/applicant_table.h"

#include "lib/writes/log_format.h"
#include "schemas/invariant.h"

namespace mirrorbus::client {

void ApplicantTable::Drop(const BrokersTicket& brokers_ticket) {
  if (const auto ticket = tickets_.extract(brokers_ticket)) entries_.erase(ticket.mapped());
}

void ApplicantTable::OnNote(const fb::Applicant& note) {
  const BrokersTicket theirs(wire::Text(note.topic()), note.ticket());
  Drop(theirs);
  if (note.gone()) return;
  Applicant applicant{.ticket = ++last_ticket_,
                      .user = std::string(wire::Text(note.user())),
                      .claims = std::string(wire::Text(note.claims())),
                      .topic = theirs.first.empty() ? channel_.topic : theirs.first};
  if (note.client() != 0) applicant.client = ClientId{note.client()};
  if (const auto* credential = note.credential())
    applicant.credential.assign(reinterpret_cast<const char*>(credential->data()),
                                credential->size());
  tickets_[theirs] = last_ticket_;
  entries_[last_ticket_] = {std::move(applicant), theirs};
  MB_INVARIANT(entries_.size() == tickets_.size());
}

void ApplicantTable::Reset() {
  entries_.clear();
  tickets_.clear();
}

void ApplicantTable::Deliver(const bool& closed) {
  // The next entry is looked up afresh, since a callback's verdict can add or drop entries.
  for (auto next = entries_.upper_bound(last_reported_); next != entries_.end();
       next = entries_.upper_bound(last_reported_)) {
    last_reported_ = next->first;
    bus_.Notify(on_applicant, closed, Applicant(next->second.applicant));
  }
}

absl::Status ApplicantTable::Decide(uint64_t ticket, bool admit, std::string_view reason) {
  const auto found = entries_.find(ticket);
  if (found == entries_.end()) return absl::NotFoundError("that applicant has gone");
  const BrokersTicket theirs = found->second.brokers_ticket;
  fb::VerdictT verdict{.channel = channel_.id,
                       .ticket = theirs.second,
                       .admit = admit,
                       .reason = std::string(CutReason(reason)),
                       .topic = theirs.first};
  found->second.admitted = admit;
  if (!admit) Drop(theirs);
  bus_.session().Post(std::move(verdict));
  bus_.Serve();
  return absl::OkStatus();
}

std::vector<Applicant> ApplicantTable::admitted() const {
  std::vector<Applicant> applicants;
  for (const auto& [ticket, entry] : entries_) {
    if (entry.admitted) applicants.push_back(entry.applicant);
  }
  return applicants;
}

}  // namespace mirrorbus::client
