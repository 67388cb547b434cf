#include "brokers/placement/cluster/registry/standby_check.h"

#include <chrono>
#include <vector>

#include "schemas/status_macros.h"

namespace mirrorbus::cluster {

absl::Status CheckStandby(const storage::Pq::Target& target, const std::string& session_name) {
  storage::Pq pq(target, session_name, std::chrono::seconds(30), storage::Pq::Wait::zero());
  MB_ASSIGN_OR_RETURN(const std::vector<storage::Pq::Rows> rows,
                      pq.Run({{"SELECT trim(current_setting('synchronous_standby_names'))"}}));
  if (!pq.HasSeveralHosts() || !rows[0].Bytes(0, 0).empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "it has several hosts and no synchronous standby, so a promotion would lose confirmed "
      "writes. Set synchronous_standby_names in PostgreSQL, or accept that with "
      "--cluster-allow-async (cluster_allow_async = true)");
}

}  // namespace mirrorbus::cluster
