#include "brokers/web/desk.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "brokers/web/user_line.h"
#include "schemas/status_macros.h"

namespace mirrorbus::web {
namespace {

// A tenth of a busy core, which still lets metrics through.
constexpr int kNiceness = 10;

Response Failure(const absl::Status& status) {
  int code = 503;
  if (absl::IsInvalidArgument(status)) code = 400;
  if (absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status)) code = 403;
  if (absl::IsNotFound(status)) code = 404;
  return {code, absl::StrCat(status.message(), "\n")};
}

}  // namespace

Desk::Desk(std::string broker, std::unique_ptr<transport::Poller> poller)
    : broker_(std::move(broker)), poller_(std::move(poller)), thread_([this] { Run(); }) {}

Desk::~Desk() {
  stop_ = true;
  poller_->Wake();
  thread_.join();
}

bool Desk::Submit(Job job) {
  const std::lock_guard lock(mutex_);
  if (jobs_.size() == kMaxWaiting) return false;
  jobs_.push_back(std::move(job));
  poller_->Wake();
  return true;
}

std::optional<Desk::Job> Desk::NextJob() {
  const std::lock_guard lock(mutex_);
  if (jobs_.empty()) return std::nullopt;
  Job job = std::move(jobs_.front());
  jobs_.pop_front();
  return job;
}

absl::StatusOr<Response> Desk::Do(const Job& job) {
  const std::pair key(job.who.user, job.signed_token);
  auto observer = observers_.find(key);
  if (observer == observers_.end()) {
    if (job.who.claims && observers_.size() >= kMaxObservers)
      return absl::ResourceExhaustedError("too many users are inspecting the broker");
    MB_ASSIGN_OR_RETURN(Bus bus, BusAs(job.who, job.signed_token, broker_));
    poller_->Add(bus.fd(), false);
    observer = observers_.try_emplace(key, std::move(bus)).first;
  }
  return job.work(observer->second);
}

void Desk::DropObservers(const std::function<bool(Observer&)>& unwanted) {
  for (auto entry = observers_.begin(); entry != observers_.end();) {
    const bool drop = unwanted(entry->second);
    if (drop) poller_->Remove(entry->second.fd());
    entry = drop ? observers_.erase(entry) : std::next(entry);
  }
}

void Desk::Run() {
  // On Linux each thread has its own.
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + kNiceness);
  while (!stop_) {
    const std::optional<Job> job = NextJob();
    if (forget_.exchange(false)) DropObservers([](Observer&) { return true; });
    if (job) {
      absl::StatusOr<Response> response = Do(*job);
      job->reply(response.ok() ? *std::move(response) : Failure(response.status()));
    }
    DropObservers([](Observer& observer) { return !observer.Tend(); });
    wire::Time deadline = job ? wire::Time() : wire::kNever;
    for (const auto& [user, observer] : observers_)
      deadline = std::min(deadline, observer.Deadline());
    poller_->Wait(deadline);
  }
}

}  // namespace mirrorbus::web
