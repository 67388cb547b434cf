#include "brokers/storage/sqlite/endpoint_folder.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "brokers/storage/columns.h"
#include "lib/state/hash.h"
#include "schemas/status_macros.h"

namespace mirrorbus::storage {
namespace {

// Of a socket's path, which may be longer than a folder's name can be.
constexpr size_t kPathCharactersShown = 48;

std::string AsFileName(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return !absl::ascii_isalnum(c) && c != '.'; }, '-');
  return text;
}

std::string AbsoluteSocketPath(const std::string& path) {
  std::error_code error;
  const std::filesystem::path given = std::filesystem::absolute(path, error);
  const std::filesystem::path folder =
      std::filesystem::weakly_canonical(given.parent_path(), error);
  return error ? path : (folder / given.filename()).string();
}

class DeferredDatabase final : public Database {
 public:
  explicit DeferredDatabase(std::string folder) : folder_(std::move(folder)) {}

  absl::StatusOr<Catalog> List() override { return real_ ? real_->List() : Catalog(); }
  absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) override {
    return real_ ? real_->Read(topic) : std::vector<wire::Body>();
  }
  absl::Status Commit(std::span<const Write> writes) override {
    if (!real_ && OnlyErases(writes)) return absl::OkStatus();
    MB_RETURN_IF_ERROR(Open());
    return real_->Commit(writes);
  }
  absl::StatusOr<std::vector<wire::Body>> ReadInSteps(const std::string& topic,
                                                      const Pause& pause) override {
    return real_ ? real_->ReadInSteps(topic, pause) : std::vector<wire::Body>();
  }
  absl::Status CommitInSteps(const Write& write, const Pause& pause) override {
    if (write.kind == Write::Kind::kErase) return Commit({&write, 1});
    MB_RETURN_IF_ERROR(Open());
    return real_->CommitInSteps(write, pause);
  }
  absl::Status ChangePrefixes(std::span<const Prefix> from, std::span<const Prefix> to) override {
    if (!real_ && to.empty()) return absl::OkStatus();
    MB_RETURN_IF_ERROR(Open());
    return real_->ChangePrefixes(from, to);
  }
  absl::Status Probe() override {
    MB_RETURN_IF_ERROR(Open());
    return real_->Probe();
  }
  absl::StatusOr<bool> Purge() override { return real_ ? real_->Purge() : true; }

 private:
  absl::Status Open() {
    if (real_) return absl::OkStatus();
    MB_ASSIGN_OR_RETURN(std::unique_ptr<Database> opened, OpenSqlite(folder_));
    // The hub has been told that nothing is stored, and would write over whatever is.
    MB_ASSIGN_OR_RETURN(const Catalog catalog, opened->List());
    if (!catalog.topics.empty() || !catalog.prefixes.empty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "something else has stored topics in ", folder_,
          " since this broker started: restart it to serve them, or give it a data folder"));
    }
    real_ = std::move(opened);
    return absl::OkStatus();
  }

  const std::string folder_;
  std::unique_ptr<Database> real_;
};

}  // namespace

std::string FolderOfEndpoint(const std::string& parent, const std::string& endpoint) {
  const size_t colon = endpoint.find("://");
  const std::string scheme = endpoint.substr(0, colon);
  std::string address = endpoint.substr(colon + 3);
  if (scheme == "ipc" && !address.starts_with('@')) address = AbsoluteSocketPath(address);
  if (scheme != "tcp") {
    const std::string last = address.substr(address.rfind('/') + 1, kPathCharactersShown);
    address = absl::StrCat(last, "-", absl::Hex(state::Hash(BytesOf(address)), absl::kZeroPad16));
  }
  return std::filesystem::path(parent) / AsFileName(absl::StrCat(scheme, "-", address));
}

bool HoldsFiles(const std::string& folder) {
  std::error_code error;
  // One that cannot be read may hold some, and opening it says what is wrong.
  return std::filesystem::exists(folder, error) && !std::filesystem::is_empty(folder, error);
}

absl::StatusOr<std::string> ChooseFolder(const std::string& parent,
                                         std::span<const std::string> endpoints) {
  std::set<std::string> used;
  for (const std::string& endpoint : endpoints) {
    if (std::string folder = FolderOfEndpoint(parent, endpoint); HoldsFiles(folder))
      used.insert(std::move(folder));
  }
  if (used.size() > 1) {
    return absl::FailedPreconditionError(
        absl::StrCat("several of these endpoints have stored topics, and a broker serves one "
                     "folder: choose one of ",
                     absl::StrJoin(used, ", "), " as the data folder, or move the others away"));
  }
  return used.empty() ? FolderOfEndpoint(parent, endpoints.front()) : *used.begin();
}

absl::StatusOr<std::unique_ptr<Database>> OpenSqliteAtFirstWrite(const std::string& folder) {
  if (HoldsFiles(folder)) return OpenSqlite(folder);
  return std::make_unique<DeferredDatabase>(folder);
}

}  // namespace mirrorbus::storage
