#include "lib/transport/os/name_lookup.h"

#include <netdb.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "lib/transport/os/blocked_signals.h"
#include "schemas/mutex.h"

namespace mirrorbus::transport {
namespace {

// It has no absl::Status, whose copies share memory by a count that ThreadSanitizer cannot see.
struct ResolverAnswer {
  std::vector<std::string> hosts;
  std::string error;
};

std::string LookupFailure(const std::string& cause) {
  return absl::StrCat("the name look-up failed (", absl::AsciiStrToLower(cause), ")");
}

ResolverAnswer AskResolver(const std::string& name, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int code = getaddrinfo(name.c_str(), nullptr, &hints, &list);
  if (code == EAI_NONAME || code == EAI_NODATA) return {.error = "name not found"};
  if (code != 0) return {.error = LookupFailure(gai_strerror(code))};
  std::array<std::vector<std::string>, 2> by_family;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0,
                    NI_NUMERICHOST) != 0)
      continue;
    const bool ipv6 = entry->ai_family == AF_INET6;
    const std::string host = ipv6 ? absl::StrCat("[", text.data(), "]") : text.data();
    std::vector<std::string>& family = by_family[ipv6 ? 1 : 0];
    if (std::ranges::count(family, host) == 0) family.push_back(host);
  }
  freeaddrinfo(list);
  ResolverAnswer answer;
  for (size_t i = 0; i < NameLookup::kMostAddresses; ++i) {
    for (const std::vector<std::string>& family : by_family) {
      if (i < family.size() && answer.hosts.size() < NameLookup::kMostAddresses)
        answer.hosts.push_back(family[i]);
    }
  }
  if (answer.hosts.empty()) answer.error = "name not found";
  return answer;
}

}  // namespace

std::optional<std::string> NumericHost(const std::string& host) {
  const ResolverAnswer answer = AskResolver(host, AI_NUMERICHOST);
  if (answer.hosts.empty()) return std::nullopt;
  return answer.hosts.front();
}

struct NameLookup::Shared {
  ~Shared() {
    if (done >= 0) close(done);
  }
  void Finish(ResolverAnswer given) {
    const MutexLock lock(mutex);
    answer = std::move(given);
    eventfd_write(done, 1);
  }

  const int done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  Mutex mutex;
  std::optional<ResolverAnswer> answer ABSL_GUARDED_BY(mutex);
};

NameLookup::NameLookup(const std::string& name, const Poller& poller)
    : poller_(poller), shared_(std::make_shared<Shared>()) {
  if (shared_->done < 0) {
    const MutexLock lock(shared_->mutex);
    shared_->answer = {.error = LookupFailure(std::generic_category().message(errno))};
    return;
  }
  poller_.Add(shared_->done, /*auxiliary=*/true);
  try {
    StartThread([name, shared = shared_] { shared->Finish(AskResolver(name, 0)); }).detach();
  } catch (const std::system_error& error) {
    shared_->Finish({.error = LookupFailure(error.what())});
  }
}

NameLookup::~NameLookup() { poller_.Remove(shared_->done); }

std::optional<NameLookup::Result> NameLookup::result() const {
  const MutexLock lock(shared_->mutex);
  if (!shared_->answer) return std::nullopt;
  if (shared_->answer->hosts.empty()) return Result(absl::UnavailableError(shared_->answer->error));
  return Result(shared_->answer->hosts);
}

}  // namespace mirrorbus::transport
