#include "lib/client/admission.h"

#include "lib/client/writes/log_format.h"

namespace mirrorbus::client {

void Admission::Drop(uint64_t brokers_ticket) {
  if (const auto ticket = tickets_.extract(brokers_ticket)) entries_.erase(ticket.mapped());
}

void Admission::OnNote(const fb::Applicant& note) {
  Drop(note.ticket());
  if (note.gone()) return;
  Applicant applicant{.ticket = ++last_ticket_, .user = std::string(wire::Text(note.user()))};
  if (note.client() != 0) applicant.client = ClientId{note.client()};
  if (const auto* credential = note.credential())
    applicant.credential.assign(reinterpret_cast<const char*>(credential->data()),
                                credential->size());
  tickets_[note.ticket()] = last_ticket_;
  entries_[last_ticket_] = {std::move(applicant), note.ticket()};
}

void Admission::Reset() {
  entries_.clear();
  tickets_.clear();
}

void Admission::Deliver(const bool& closed) {
  // A verdict serves the bus, which may bring or drop entries.
  for (auto next = entries_.upper_bound(last_told_); next != entries_.end();
       next = entries_.upper_bound(last_told_)) {
    last_told_ = next->first;
    bus_.Notify(on_applicant, closed, Applicant(next->second.applicant));
  }
}

absl::Status Admission::Decide(uint64_t ticket, bool admit, std::string_view reason) {
  const auto found = entries_.find(ticket);
  if (found == entries_.end()) return absl::NotFoundError("that applicant has gone");
  fb::VerdictT verdict{.channel = publication_.id,
                       .ticket = found->second.brokers_ticket,
                       .admit = admit,
                       .reason = std::string(CutReason(reason))};
  found->second.admitted = admit;
  if (!admit) Drop(verdict.ticket);
  bus_.session().SendVerdict(verdict);
  bus_.Serve();
  return absl::OkStatus();
}

std::vector<Applicant> Admission::admitted() const {
  std::vector<Applicant> applicants;
  for (const auto& [ticket, entry] : entries_) {
    if (entry.admitted) applicants.push_back(entry.applicant);
  }
  return applicants;
}

}  // namespace mirrorbus::client
