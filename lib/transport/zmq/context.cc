#include "lib/transport/zmq/context.h"

#include <cstdlib>
#include <iterator>
#include <random>
#include <zmq_addon.hpp>

#include "absl/strings/str_cat.h"
#include "lib/transport/keys.h"
#include "lib/transport/os/batch_scheduling.h"
#include "lib/transport/os/blocked_signals.h"
#include "lib/transport/os/fork.h"
#include "lib/transport/zmq/accept_guard.h"

namespace mirrorbus::transport {
namespace {

constexpr int kMaxSockets = 16384;
constexpr int kZeroCopyReceiveOption = 10;  // Only the draft API names it.

// The parts of a ZAP request (ZeroMQ RFC 27).
enum ZapPart { kZapId = 1, kZapDomain = 2, kZapMechanism = 5, kZapKey = 6, kZapParts = 7 };

// A ROUTER numbers its peers from rand(), and a peer that claims the next number aborts it. This
// makes that number hard to guess, and gives the application its own sequence back afterwards.
class UnguessableRand {
 public:
  UnguessableRand() {
    static char state[256];
    std::random_device entropy;
    previous_ = initstate(entropy(), state, sizeof state);
    std::srand(entropy());
  }
  ~UnguessableRand() { setstate(previous_); }

 private:
  char* previous_;
};

struct SharedContext {
  Mutex mutex;  // Also guards rand().
  std::weak_ptr<Context> context ABSL_GUARDED_BY(mutex);
};

}  // namespace

void KeyAllowlist::Allow(const std::vector<std::string>& keys) {
  const MutexLock lock(mutex_);
  keys_ = {keys.begin(), keys.end()};
}

bool KeyAllowlist::Admits(const std::string& key) {
  const MutexLock lock(mutex_);
  if (any_key_ ? !key.empty() : keys_.contains(key)) return true;
  ++refused_;
  return false;
}

std::shared_ptr<Context> Context::Shared(int io_threads) {
  auto& shared = PerProcess<SharedContext>();
  const MutexLock lock(shared.mutex);
  std::shared_ptr<Context> context = shared.context.lock();
  if (!context) shared.context = context = std::make_shared<Context>(io_threads);
  return context;
}

Context::Context(int io_threads) : context_(io_threads, kMaxSockets) {
  GuardAccepts();
  // By default messages point into ZeroMQ's read buffer. They are then misaligned, any one of them
  // keeps all of it alive, and each read takes a new one.
  zmq_ctx_set(context_.handle(), kZeroCopyReceiveOption, 0);
  // The first socket starts ZeroMQ's threads, which inherit the policy.
  const BatchScheduling batch;
  const zmq::socket_t first(context_, zmq::socket_type::pair);
}

Context::~Context() {
  if (!handler_.joinable()) return;
  context_.shutdown();
  handler_.join();
}

zmq::socket_t Context::Open(zmq::socket_type type) {
  if (type != zmq::socket_type::router) return {context_, type};
  const MutexLock lock(PerProcess<SharedContext>().mutex);
  const UnguessableRand seeded;
  return {context_, type};
}

std::shared_ptr<KeyAllowlist> Context::NewAllowlist(bool any_key) {
  const MutexLock lock(mutex_);
  if (!handler_.joinable()) {
    zmq::socket_t socket(context_, zmq::socket_type::rep);
    socket.set(zmq::sockopt::linger, 0);
    socket.bind("inproc://zeromq.zap.01");
    handler_ = StartThread(&Context::AnswerRequests, this, std::move(socket));
  }
  std::erase_if(allowlists_, [](const auto& entry) { return entry.second.expired(); });
  auto allowlist =
      std::make_shared<KeyAllowlist>(absl::StrCat("mirrorbus-", ++last_allowlist_), any_key);
  allowlists_[allowlist->domain()] = allowlist;
  return allowlist;
}

bool Context::Admits(const std::string& domain, const std::string& key) {
  const MutexLock lock(mutex_);
  const auto found = allowlists_.find(domain);
  const std::shared_ptr<KeyAllowlist> allowlist =
      found == allowlists_.end() ? nullptr : found->second.lock();
  return allowlist && allowlist->Admits(key);
}

void Context::AnswerRequests(zmq::socket_t socket) {
  for (;;) {
    try {
      std::vector<zmq::message_t> request;
      if (!zmq::recv_multipart(socket, std::back_inserter(request))) continue;
      request.resize(kZapParts);
      const std::string key = EncodeKey(request[kZapKey].to_string_view());
      const bool admitted = request[kZapMechanism].to_string_view() == "CURVE" &&
                            Admits(request[kZapDomain].to_string(), key);
      // The user id, which then comes with each of the peer's messages, is its key.
      const std::string reply[] = {"1.0", request[kZapId].to_string(), admitted ? "200" : "400", "",
                                   admitted ? key : ""};
      for (const std::string& part : reply)
        socket.send(zmq::buffer(part), zmq::send_flags::sndmore);
      socket.send(zmq::message_t(), zmq::send_flags::none);
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) return;  // With no handler, handshakes fail.
    }
  }
}

}  // namespace mirrorbus::transport
