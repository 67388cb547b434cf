// Who may see a topic in a listing or a report.
#pragma once

#include <string_view>

#include "brokers/access/policy.h"
#include "brokers/common/requester.h"

namespace mirrorbus::broker {

enum class ListingVisibility {
  kHidden,
  kIfAdmitted,  // It may subscribe. Where the topic's authority admits, that has to agree too.
  kAlways,      // It has a right with which it reads the topic without being admitted.
};

// `connected` is the user of the session, which is a relay's if the request is relayed. A relay
// learns of no topic that it may not relay, whoever asks through it.
inline ListingVisibility VisibilityOf(std::string_view topic, const Requester& requester,
                                      const Principal& connected, const Policy& policy) {
  if (requester.relayed() && !policy.Allows(connected, Right::kRelay, topic))
    return ListingVisibility::kHidden;
  if (policy.Oversees(requester, topic)) return ListingVisibility::kAlways;
  return policy.Allows(requester, Right::kSubscribe, topic) ? ListingVisibility::kIfAdmitted
                                                            : ListingVisibility::kHidden;
}

// `admitted` if the requester is, or if the topic needs no admission.
inline bool IsShown(ListingVisibility visibility, bool admitted) {
  return visibility == ListingVisibility::kAlways ||
         (visibility == ListingVisibility::kIfAdmitted && admitted);
}

}  // namespace mirrorbus::broker
