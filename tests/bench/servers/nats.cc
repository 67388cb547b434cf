// Puts are asynchronous publishes to the bucket's subjects, since the library's own put waits for
// each ack. Subscribers watch the bucket. The key "0" holds the tick, and is written last.
#include "tests/bench/figure.h"
#include "tests/bench/servers/servers.h"

#ifdef MIRRORBUS_BENCH_NATS
#include <nats/nats.h>

#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "tests/bench/held.h"
#include "tests/bench/program.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::bench {
namespace {

constexpr char kNatsServer[] = "nats-server";
constexpr char kBucket[] = "swarm";
constexpr uint32_t kTickKey = 0;

void Succeed(natsStatus status) {
  if (status != NATS_OK)
    throw std::runtime_error(absl::StrCat("NATS: ", natsStatus_GetText(status)));
}

// It lasts as long as the process.
jsCtx* ConnectJetStream(const std::string& endpoint) {
  natsConnection* connection = nullptr;
  const std::string url = absl::StrCat("nats://127.0.0.1:", test::PortOf(endpoint));
  Succeed(natsConnection_ConnectTo(&connection, url.c_str()));
  jsCtx* stream = nullptr;
  Succeed(natsConnection_JetStream(&stream, connection, nullptr));
  return stream;
}

class NatsSource final : public UnattendedSource {
 public:
  NatsSource(const std::string& endpoint, const Swarm& swarm)
      : stream_(ConnectJetStream(endpoint)), swarm_(swarm) {
    kvConfig config;
    kvConfig_Init(&config);
    config.Bucket = kBucket;
    config.History = 1;
    config.StorageType = js_MemoryStorage;
    kvStore* bucket = nullptr;
    Succeed(js_CreateKeyValue(&bucket, stream_, &config));
    for (const Entity& entity : swarm.entities()) Put(entity.id, entity);
    Put(kTickKey, swarm.tick());
    Succeed(js_PublishAsyncComplete(stream_, nullptr));
  }

  void Publish() override {
    for (const uint32_t id : swarm_.removed_ids()) {
      natsMsg* marker = nullptr;
      Succeed(natsMsg_Create(&marker, Subject(id), nullptr, nullptr, 0));
      Succeed(natsMsgHeader_Set(marker, "KV-Operation", "DEL"));
      Succeed(js_PublishMsgAsync(stream_, &marker, nullptr));
    }
    for (const Entity& entity : swarm_.moved_entities()) Put(entity.id, entity);
    for (const uint32_t place : swarm_.created())
      Put(swarm_.entities()[place].id, swarm_.entities()[place]);
    Put(kTickKey, swarm_.tick());
  }

 private:
  const char* Subject(uint32_t key) {
    subject_.clear();
    absl::StrAppend(&subject_, "$KV.", kBucket, ".", key);
    return subject_.c_str();
  }
  template <class T>
  void Put(uint32_t key, const T& value) {
    Succeed(js_PublishAsync(stream_, Subject(key), &value, sizeof value, nullptr));
  }

  jsCtx* stream_;
  const Swarm& swarm_;
  std::string subject_;
};

class NatsSink final : public Sink {
 public:
  NatsSink(const std::string& endpoint, OnTick on_tick) : on_tick_(std::move(on_tick)) {
    kvStore* bucket = nullptr;
    Succeed(js_KeyValue(&bucket, ConnectJetStream(endpoint), kBucket));
    Succeed(kvStore_WatchAll(&watcher_, bucket, nullptr));
  }

  void Poll(std::chrono::milliseconds timeout) override {
    kvEntry* entry = nullptr;
    const natsStatus status = kvWatcher_Next(&entry, watcher_, timeout.count());
    if (status != NATS_TIMEOUT) Succeed(status);
    if (entry == nullptr) return;
    uint32_t key = 0;
    if (!absl::SimpleAtoi(kvEntry_Key(entry), &key)) throw std::runtime_error("a bad key");
    if (kvEntry_Operation(entry) != kvOp_Put) {
      held_.erase(key);
    } else if (key == kTickKey) {
      on_tick_(ValueOf<uint64_t>(entry), 0);
    } else {
      held_[key] = ValueOf<Entity>(entry);
    }
    kvEntry_Destroy(entry);
  }

  bool Holds(std::span<const Entity> entities) const override {
    return HoldsExactly(held_, entities);
  }

 private:
  template <class T>
  static T ValueOf(kvEntry* entry) {
    T value;
    if (kvEntry_ValueLen(entry) != sizeof value) throw std::runtime_error("a bad value");
    std::memcpy(&value, kvEntry_Value(entry), sizeof value);
    return value;
  }

  kvWatcher* watcher_ = nullptr;
  OnTick on_tick_;
  Held held_;
};

}  // namespace

System NatsKeyValue() {
  NeedProgram(kNatsServer);
  return {
      .run_relay =
          [folder = std::make_shared<test::ScratchFolder>()](const Endpoints& endpoints) {
            BecomeProgram({kNatsServer, "--jetstream", "--addr", "127.0.0.1", "--port",
                           std::to_string(test::PortOf(endpoints.publisher)), "--store_dir",
                           folder->path(), "--log", folder->Path("log")});
          },
      .publish = [](const std::string& endpoint, Wiring,
                    const Swarm& swarm) { return std::make_unique<NatsSource>(endpoint, swarm); },
      .subscribe =
          [](const std::string& endpoint, Wiring, Sink::OnTick on_tick) {
            return std::make_unique<NatsSink>(endpoint, std::move(on_tick));
          }};
}

}  // namespace mirrorbus::bench
#else
mirrorbus::bench::System mirrorbus::bench::NatsKeyValue() {
  throw Skipped("it was built without libnats");
}
#endif
