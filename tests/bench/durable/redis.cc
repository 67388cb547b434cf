// The peer: one thread and epoll, a command formatted once, and one write for all that a read
// confirmed. Redis syncs once for all the commands of a turn of its loop.
#include <stdexcept>
#include <string_view>
#include <vector>

#include "tests/bench/durable/durable.h"
#include "tests/bench/program.h"
#include "tests/bench/redis_connection.h"
#include "tests/bench/roles/roles.h"

namespace mirrorbus::bench {
namespace {

constexpr std::string_view kRedisIncrement = "*2\r\n$4\r\nINCR\r\n$7\r\ncounter\r\n";

class RedisIncrementers final : public Incrementers {
 public:
  RedisIncrementers(uint16_t port, size_t in_flight) {
    for (size_t i = 0; i < kWriters; ++i) ready_.Add(connections_.emplace_back(port).fd(), i);
    for (RedisConnection& redis : connections_) Issue(redis, in_flight);
  }

  void Step(bool more) override {
    ready_.Wait(kCheckEvery, [&](size_t i) {
      RedisConnection& redis = connections_[i];
      redis.Read();
      size_t replies = 0;
      for (; const RedisConnection::Reply reply = redis.Next(); ++replies) IntegerOf(*reply);
      confirmed += replies;
      if (more) Issue(redis, replies);
    });
  }

  int64_t ReadCounter() override { return IntegerOf(*connections_[0].Call("INCRBY counter 0")); }

 private:
  static int64_t IntegerOf(const redisReply& reply) {
    if (reply.type != REDIS_REPLY_INTEGER)
      throw std::runtime_error("Redis did not answer with an integer");
    return reply.integer;
  }

  void Issue(RedisConnection& redis, size_t count) {
    issued += count;
    for (size_t i = 0; i < count; ++i) redis.Append(kRedisIncrement);
    redis.Flush();
  }

  ReadySet ready_;
  std::vector<RedisConnection> connections_;
};

void ServeRedis(uint16_t port, const std::string& folder) {
  BecomeProgram({kRedisServer, "--bind", "127.0.0.1", "--port", std::to_string(port), "--dir",
                 folder, "--save", "", "--appendonly", "yes", "--appendfsync", "always",
                 "--auto-aof-rewrite-percentage", "0"});
}

}  // namespace

DurableSystem DurableRedis() {
  NeedProgram(kRedisServer);
  return {ServeRedis, [](uint16_t port, size_t in_flight) {
            return std::make_unique<RedisIncrementers>(port, in_flight);
          }};
}

}  // namespace mirrorbus::bench
