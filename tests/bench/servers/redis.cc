// Values are packed structs, a tick is one pipelined write, replies are off and nothing is saved.
#include <cstring>

#include "tests/bench/held.h"
#include "tests/bench/program.h"
#include "tests/bench/redis_connection.h"
#include "tests/bench/servers/servers.h"
#include "tests/support/loopback.h"

namespace mirrorbus::bench {
namespace {

// Starts a published message. Removed ids follow, and then entities.
struct Notice {
  uint32_t finished_tick;  // Or 0.
  uint32_t removed;
};

template <class T>
std::string_view BytesOf(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

template <class T>
T Take(std::string_view& bytes) {
  T item;
  if (bytes.size() < sizeof item) throw std::runtime_error("a short value from Redis");
  std::memcpy(&item, bytes.data(), sizeof item);
  bytes.remove_prefix(sizeof item);
  return item;
}

class RedisSource final : public UnattendedSource {
 public:
  RedisSource(uint16_t port, const Swarm& swarm, bool by_tick)
      : redis_(port), swarm_(swarm), by_tick_(by_tick) {
    Store({}, swarm.entities());
    redis_.Append(commands_);
    while (!redis_.Next()) {
      redis_.Flush();
      redis_.Read();
    }
    redis_.Append("CLIENT REPLY OFF\r\n");
  }

  void Publish() override {
    commands_.clear();
    changed_.assign(swarm_.moved_entities().begin(), swarm_.moved_entities().end());
    for (const uint32_t place : swarm_.created()) changed_.push_back(swarm_.entities()[place]);
    const auto tick = static_cast<uint32_t>(swarm_.tick());
    if (by_tick_) {
      Change(tick, swarm_.removed_ids(), changed_);
    } else {
      for (const uint32_t& id : swarm_.removed_ids()) Change(0, {&id, 1}, {});
      for (const Entity& e : changed_) Change(&e == &changed_.back() ? tick : 0, {}, {&e, 1});
    }
    redis_.Append(commands_);
    redis_.Flush();
  }

 private:
  void Begin(std::string_view command, size_t values) {
    absl::StrAppend(&commands_, "*", 2 + values, "\r\n");
    Word(command);
    Word("swarm");
  }
  template <class... Parts>
  void Word(Parts... parts) {
    absl::StrAppend(&commands_, "$", (parts.size() + ...), "\r\n");
    (commands_.append(parts), ...);
    commands_.append("\r\n");
  }
  void Word(const char* text) { Word(std::string_view(text)); }

  void Store(std::span<const uint32_t> removed, std::span<const Entity> entities) {
    if (!removed.empty()) Begin("HDEL", removed.size());
    for (const uint32_t& id : removed) Word(BytesOf<uint32_t>({&id, 1}));
    if (!entities.empty()) Begin("HSET", 2 * entities.size());
    for (const Entity& entity : entities) {
      Word(BytesOf<uint32_t>({&entity.id, 1}));
      Word(BytesOf<Entity>({&entity, 1}));
    }
  }

  void Change(uint32_t tick, std::span<const uint32_t> removed, std::span<const Entity> entities) {
    Store(removed, entities);
    const Notice notice = {tick, static_cast<uint32_t>(removed.size())};
    Begin("PUBLISH", 1);
    Word(BytesOf<Notice>({&notice, 1}), BytesOf(removed), BytesOf(entities));
  }

  RedisConnection redis_;
  const Swarm& swarm_;
  const bool by_tick_;
  std::vector<Entity> changed_;
  std::string commands_;
};

class RedisSink final : public Sink {
 public:
  RedisSink(uint16_t port, OnTick on_tick) : redis_(port), on_tick_(std::move(on_tick)) {
    redis_.Call("SUBSCRIBE swarm");
    const RedisConnection::Reply values = RedisConnection(port).Call("HVALS swarm");
    held_.reserve(values->elements);
    for (const redisReply* value : std::span(values->element, values->elements))
      PutAll({value->str, value->len});
    on_tick_(1, 0);
  }

  void Poll(std::chrono::milliseconds timeout) override {
    pollfd watched = {redis_.fd(), POLLIN};
    if (poll(&watched, 1, static_cast<int>(timeout.count())) <= 0) return;
    redis_.Read();
    while (const RedisConnection::Reply message = redis_.Next()) {
      std::string_view bytes(message->element[2]->str, message->element[2]->len);
      const auto notice = Take<Notice>(bytes);
      for (uint32_t i = 0; i < notice.removed; ++i) held_.erase(Take<uint32_t>(bytes));
      PutAll(bytes);
      if (notice.finished_tick != 0) on_tick_(notice.finished_tick, 0);
    }
  }

  bool Holds(std::span<const Entity> entities) const override {
    return HoldsExactly(held_, entities);
  }

 private:
  void PutAll(std::string_view bytes) {
    while (!bytes.empty()) {
      const auto entity = Take<Entity>(bytes);
      held_[entity.id] = entity;
    }
  }

  RedisConnection redis_;
  OnTick on_tick_;
  Held held_;
};

System OnRedis(bool by_tick) {
  NeedProgram(kRedisServer);
  return {.run_relay =
              [](const Endpoints& endpoints) {
                BecomeProgram({kRedisServer, "--bind", "127.0.0.1", "--save", "", "--port",
                               std::to_string(test::PortOf(endpoints.publisher))});
              },
          .publish =
              [by_tick](const std::string& endpoint, Wiring, const Swarm& swarm) {
                return std::make_unique<RedisSource>(test::PortOf(endpoint), swarm, by_tick);
              },
          .subscribe =
              [](const std::string& endpoint, Wiring, Sink::OnTick on_tick) {
                return std::make_unique<RedisSink>(test::PortOf(endpoint), std::move(on_tick));
              }};
}

}  // namespace

System RedisByEntity() { return OnRedis(false); }

System RedisByTick() { return OnRedis(true); }

}  // namespace mirrorbus::bench
