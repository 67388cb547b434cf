#include "lib/wire/note_policy.h"

#include "mirrorbus/entity.h"

namespace mirrorbus::wire {
namespace {

size_t BytesOfNames(const std::vector<std::string>& names) {
  size_t bytes = 0;
  for (const std::string& name : names) bytes += sizeof(uint64_t) + name.size();
  return bytes;
}

}  // namespace

// Only the parts that can be large are counted.
size_t BytesOfNote(const fb::NoteBodyUnion& note) {
  size_t bytes = kBytesOfAnyNote;
  if (const fb::InputsT* inputs = note.AsInputs()) {
    bytes += inputs->entries.size();
  } else if (const fb::DifferenceT* difference = note.AsDifference()) {
    bytes += difference->bytes.size();
  } else if (const fb::FragmentT* fragment = note.AsFragment()) {
    bytes += fragment->bytes.size();
  } else if (const fb::ListingT* listing = note.AsListing()) {
    for (const auto& topic : listing->topics)
      bytes += kBytesOfAnyNote + topic->name.size() + BytesOfNames(topic->types);
  } else if (const fb::ReportT* report = note.AsReport()) {
    bytes += report->part.size();
  } else if (const fb::ApplicantT* applicant = note.AsApplicant()) {
    bytes += applicant->credential.size();
  } else if (const fb::ViewT* view = note.AsView()) {
    bytes += view->cells.size() * sizeof(Cell);
  } else if (const fb::ViewedT* viewed = note.AsViewed()) {
    bytes += (viewed->gained.size() + viewed->lost.size()) * sizeof(Cell);
  } else if (const fb::PresenceT* presence = note.AsPresence()) {
    bytes += presence->clients.size() * sizeof(fb::Client) + BytesOfNames(presence->users);
  } else if (const fb::ClientLinksT* links = note.AsClientLinks()) {
    bytes += links->clients.size() * sizeof(fb::ClientLink);
  } else if (const fb::DemandT* demand = note.AsDemand()) {
    bytes += BytesOfNames(demand->gained) + BytesOfNames(demand->lost);
  } else if (const fb::SubscribeT* subscribe = note.AsSubscribe()) {
    bytes += subscribe->credential.size() +
             (subscribe->view ? subscribe->view->cells.size() * sizeof(Cell) : 0);
  }
  return bytes;
}

}  // namespace mirrorbus::wire
