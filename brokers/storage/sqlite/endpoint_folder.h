// The data folder of a broker that was given none: one for each listening endpoint.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "brokers/storage/database.h"

namespace mirrorbus::storage {

// The folder in `parent` for an endpoint as it was bound, such as "tcp-127.0.0.1-7400". Stored data
// is found by this name, so it must never change.
std::string FolderOfEndpoint(const std::string& parent, const std::string& endpoint);

// That of the endpoint which has one, or else of the first. So a broker keeps its data when its
// endpoints are reordered or added to. It fails if several have one, since any choice hides topics.
absl::StatusOr<std::string> ChooseFolder(const std::string& parent,
                                         std::span<const std::string> endpoints);

// Whether there is such a folder, with something in it.
bool HoldsFiles(const std::string& folder);

// As OpenSqlite, but a folder that holds nothing is neither made nor touched until the first write.
absl::StatusOr<std::unique_ptr<Database>> OpenSqliteAtFirstWrite(const std::string& folder);

}  // namespace mirrorbus::storage
