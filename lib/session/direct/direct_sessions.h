// The two sessions of the direct wiring, which has no broker.
#pragma once

#include "lib/session/session.h"

namespace mirrorbus::client {

std::unique_ptr<Session> MakeDirectPublisher(transport::Network& network,
                                             const BusOptions& options);
std::unique_ptr<Session> MakeDirectSubscriber(transport::Network& network,
                                              const BusOptions& options, Time now);

}  // namespace mirrorbus::client
