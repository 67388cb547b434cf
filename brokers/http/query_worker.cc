#include "brokers/http/query_worker.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "brokers/http/user_connection.h"
#include "schemas/status_macros.h"

namespace mirrorbus::http {
namespace {

// The worker gets about a tenth of a busy core, which is enough to serve metrics.
constexpr int kNiceness = 10;

HttpResponse Failure(const absl::Status& status) {
  int code = 503;
  if (absl::IsInvalidArgument(status)) code = 400;
  if (absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status)) code = 403;
  if (absl::IsNotFound(status)) code = 404;
  return {code, absl::StrCat(status.message(), "\n")};
}

}  // namespace

QueryWorker::QueryWorker(std::string broker, std::unique_ptr<transport::Poller> poller)
    : broker_(std::move(broker)), poller_(std::move(poller)), thread_([this] { Run(); }) {}

QueryWorker::~QueryWorker() {
  stop_ = true;
  poller_->Wake();
  thread_.join();
}

bool QueryWorker::Submit(BrokerQuery query) {
  const MutexLock lock(mutex_);
  if (queries_.size() == kMaxWaiting) return false;
  queries_.push_back(std::move(query));
  poller_->Wake();
  return true;
}

std::optional<QueryWorker::BrokerQuery> QueryWorker::NextQuery() {
  const MutexLock lock(mutex_);
  if (queries_.empty()) return std::nullopt;
  BrokerQuery query = std::move(queries_.front());
  queries_.pop_front();
  return query;
}

absl::StatusOr<HttpResponse> QueryWorker::Answer(const BrokerQuery& query) {
  const std::pair key(query.who.user, query.signed_token);
  auto reader = readers_.find(key);
  if (reader == readers_.end()) {
    if (query.who.claims && readers_.size() >= kMaxReaders)
      return absl::ResourceExhaustedError("too many users are inspecting the broker");
    MB_ASSIGN_OR_RETURN(Bus bus, BusAs(query.who, query.signed_token, broker_));
    poller_->Add(bus.fd(), false);
    reader = readers_.try_emplace(key, std::move(bus)).first;
  }
  return query.work(reader->second);
}

void QueryWorker::DropReaders(const std::function<bool(BrokerReader&)>& unwanted) {
  for (auto entry = readers_.begin(); entry != readers_.end();) {
    const bool drop = unwanted(entry->second);
    if (drop) poller_->Remove(entry->second.fd());
    entry = drop ? readers_.erase(entry) : std::next(entry);
  }
}

void QueryWorker::Run() {
  // On Linux each thread has its own priority.
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + kNiceness);
  while (!stop_) {
    const std::optional<BrokerQuery> query = NextQuery();
    if (drop_cached_.exchange(false)) DropReaders([](BrokerReader&) { return true; });
    if (query) {
      absl::StatusOr<HttpResponse> response = Answer(*query);
      query->reply(response.ok() ? *std::move(response) : Failure(response.status()));
    }
    DropReaders([](BrokerReader& reader) { return !reader.Poll(); });
    wire::Time deadline = query ? wire::Time() : wire::kNever;
    for (const auto& [user, reader] : readers_) deadline = std::min(deadline, reader.Deadline());
    poller_->Wait(deadline);
  }
}

}  // namespace mirrorbus::http
