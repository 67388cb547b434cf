// What a cluster keeps in PostgreSQL.
#pragma once

#include <string>

#include "brokers/storage/postgres/pq.h"

namespace mirrorbus::storage {

// Makes the tables unless they are there, and refuses those of a newer format.
absl::Status PrepareTables(const Pq::Target& target, const std::string& session_name);

}  // namespace mirrorbus::storage
