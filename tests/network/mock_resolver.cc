#include "tests/network/mock_resolver.h"

#include <dlfcn.h>
#include <netdb.h>

#include <condition_variable>
#include <map>
#include <mutex>

namespace mirrorbus::test {
namespace {

struct MockName {
  std::vector<std::string> addresses;
  bool hangs = false;
  int error = EAI_NONAME;  // When there is no address to give.
  int lookups = 0;
};

struct MockNames {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::string, MockName> names;
};

MockNames& TheMockNames() {
  static MockNames& names = *new MockNames;  // Look-ups may outlive other statics.
  return names;
}

void SetName(const std::string& name, MockName entry) {
  MockNames& all = TheMockNames();
  const std::lock_guard lock(all.mutex);
  entry.lookups = all.names[name].lookups;
  all.names[name] = std::move(entry);
  all.changed.notify_all();
}

MockName AwaitName(const std::string& name) {
  MockNames& all = TheMockNames();
  std::unique_lock lock(all.mutex);
  MockName& entry = all.names[name];
  ++entry.lookups;
  all.changed.wait(lock, [&] { return !entry.hangs; });
  return entry;
}

int ParseNumeric(const char* host, const char* service, addrinfo hints, addrinfo** out) {
  static const auto real =
      reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  hints.ai_flags |= AI_NUMERICHOST;
  return real(host, service, &hints, out);
}

int MockLookup(const char* name, const char* service, const addrinfo& hints, addrinfo** out) {
  const int numeric = ParseNumeric(name, service, hints, out);
  if (numeric == 0 || name == nullptr || (hints.ai_flags & AI_NUMERICHOST) != 0) return numeric;
  const MockName entry = AwaitName(name);
  *out = nullptr;
  addrinfo** end = out;
  for (const std::string& address : entry.addresses) {
    if (ParseNumeric(address.c_str(), service, hints, end) != 0) continue;
    while (*end != nullptr) end = &(*end)->ai_next;
  }
  return *out != nullptr ? 0 : entry.error;
}

}  // namespace

void SetAddresses(const std::string& name, std::vector<std::string> addresses) {
  SetName(name, {.addresses = std::move(addresses)});
}
void HangLookups(const std::string& name) { SetName(name, {.hangs = true}); }
void FailLookups(const std::string& name) { SetName(name, {.error = EAI_AGAIN}); }

int LookupsOf(const std::string& name) {
  const std::lock_guard lock(TheMockNames().mutex);
  return TheMockNames().names[name].lookups;
}

}  // namespace mirrorbus::test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                           addrinfo** out) {
  return mirrorbus::test::MockLookup(name, service, hints != nullptr ? *hints : addrinfo{}, out);
}
