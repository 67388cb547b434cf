// A blocking connection to Redis on loopback. Failures are exceptions.
#pragma once

#include <hiredis/hiredis.h>

#include <memory>
#include <stdexcept>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace mirrorbus::bench {

inline constexpr char kRedisServer[] = "redis-server";

class RedisConnection {
 public:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  explicit RedisConnection(uint16_t port) : context_(redisConnect("127.0.0.1", port), redisFree) {
    Succeed(context_->err == 0 ? REDIS_OK : REDIS_ERR);
  }

  int fd() const { return context_->fd; }

  // Queues commands that are already in the protocol's form.
  void Append(std::string_view commands) {
    Succeed(redisAppendFormattedCommand(context_.get(), commands.data(), commands.size()));
  }
  void Flush() {
    for (int done = 0; done == 0;) Succeed(redisBufferWrite(context_.get(), &done));
  }
  // Reads once, and Next then gives the replies that are whole.
  void Read() { Succeed(redisBufferRead(context_.get())); }
  Reply Next() {
    void* reply = nullptr;
    Succeed(redisGetReplyFromReader(context_.get(), &reply));
    return {static_cast<redisReply*>(reply), freeReplyObject};
  }
  Reply Call(const char* command) {
    void* reply = redisCommand(context_.get(), command);
    Succeed(reply != nullptr ? REDIS_OK : REDIS_ERR);
    return {static_cast<redisReply*>(reply), freeReplyObject};
  }

 private:
  void Succeed(int result) const {
    if (result != REDIS_OK) throw std::runtime_error(absl::StrCat("Redis: ", context_->errstr));
  }

  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace mirrorbus::bench
