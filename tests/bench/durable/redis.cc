// The peer: one thread and epoll, a command formatted once, and one write for all that a read
// confirmed. Redis syncs once for all the commands of a turn of its loop.
#include <hiredis/hiredis.h>
#include <unistd.h>

#include <stdexcept>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/bench/durable/durable.h"
#include "tests/bench/figure.h"
#include "tests/bench/roles.h"
#include "tests/support/child_process.h"

namespace mirrorbus::bench {
namespace {

constexpr char kRedisServer[] = "redis-server";
constexpr std::string_view kRedisIncrement = "*2\r\n$4\r\nINCR\r\n$7\r\ncounter\r\n";

class RedisIncrementers final : public Incrementers {
 public:
  RedisIncrementers(uint16_t port, size_t in_flight) {
    for (size_t i = 0; i < kWriters; ++i) {
      redisContext& context = *contexts_.emplace_back(redisConnect("127.0.0.1", port), redisFree);
      Succeed(context, context.err == 0 ? REDIS_OK : REDIS_ERR);
      ready_.Add(context.fd, i);
    }
    for (const Context& context : contexts_) Issue(*context, in_flight);
  }

  void Step(bool more) override {
    ready_.Wait(kCheckEvery, [&](size_t i) {
      redisContext& context = *contexts_[i];
      Succeed(context, redisBufferRead(&context));
      size_t replies = 0;
      for (void* reply = nullptr;; ++replies) {
        Succeed(context, redisGetReplyFromReader(&context, &reply));
        if (reply == nullptr) break;
        TakeInteger(reply);
      }
      confirmed += replies;
      if (more) Issue(context, replies);
    });
  }

  int64_t ReadCounter() override {
    return TakeInteger(redisCommand(contexts_.front().get(), "INCRBY counter 0"));
  }

 private:
  using Context = std::unique_ptr<redisContext, void (*)(redisContext*)>;

  static void Succeed(const redisContext& context, int result) {
    if (result != REDIS_OK) throw std::runtime_error(absl::StrCat("Redis: ", context.errstr));
  }

  static int64_t TakeInteger(void* raw) {
    const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(raw),
                                                             freeReplyObject);
    if (!reply || reply->type != REDIS_REPLY_INTEGER)
      throw std::runtime_error("Redis did not answer with an integer");
    return reply->integer;
  }

  void Issue(redisContext& context, size_t count) {
    issued += count;
    for (size_t i = 0; i < count; ++i) {
      Succeed(context, redisAppendFormattedCommand(&context, kRedisIncrement.data(),
                                                   kRedisIncrement.size()));
    }
    for (int done = 0; done == 0;) Succeed(context, redisBufferWrite(&context, &done));
  }

  ReadySet ready_;
  std::vector<Context> contexts_;
};

void ServeRedis(uint16_t port, const std::string& folder) {
  execlp(kRedisServer, kRedisServer, "--bind", "127.0.0.1", "--port", absl::StrCat(port).c_str(),
         "--dir", folder.c_str(), "--logfile", "log", "--save", "", "--appendonly", "yes",
         "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0", nullptr);
  throw std::system_error(errno, std::generic_category(), kRedisServer);
}

}  // namespace

DurableSystem DurableRedis() {
  try {
    test::ChildProcess({kRedisServer, "--version"}).Wait();
  } catch (const std::system_error&) {
    throw Skipped("it needs redis-server on the PATH");
  }
  return {ServeRedis, [](uint16_t port, size_t in_flight) {
            return std::make_unique<RedisIncrementers>(port, in_flight);
          }};
}

}  // namespace mirrorbus::bench
