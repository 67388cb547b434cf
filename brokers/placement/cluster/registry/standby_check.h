// Whether a cluster's database can fail over without losing confirmed writes.
#pragma once

#include <string>

#include "brokers/storage/postgres/pq.h"

namespace mirrorbus::cluster {

// Several hosts mean that a standby may be promoted, and only a synchronous one has every commit.
// So this is FailedPrecondition if there are several, and the primary waits for none.
absl::Status CheckStandby(const storage::Pq::Target& target, const std::string& session_name);

}  // namespace mirrorbus::cluster
