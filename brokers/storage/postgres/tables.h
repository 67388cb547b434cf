// What a cluster keeps in PostgreSQL.
#pragma once

#include <string>

#include "brokers/storage/postgres/pq.h"

namespace mirrorbus::storage {

// Makes the tables unless they are there, and refuses those of a newer format.
absl::Status PrepareTables(const Pq::Target& target, const std::string& session_name);

// PostgreSQL refuses to change a published table that has no key, unless its replica identity is
// the whole row. This sets that where it is missing, as it is in tables that release 0.1 made. The
// format stays the same. It waits for the tables' readers, so give `pq` a limit on waits for locks.
absl::Status AllowPublication(Pq& pq);

}  // namespace mirrorbus::storage
