// Writes are batched into the largest datagrams, and flushed once a tick. Subscribers take samples
// in bulk, into memory of their own. It is all unicast on loopback.
#include "tests/bench/figure.h"
#include "tests/bench/servers/servers.h"

#ifdef MIRRORBUS_BENCH_DDS
#include <dds/dds.h>

#include <bit>

#include "absl/strings/str_cat.h"
#include "dds_drone.h"
#include "tests/bench/held.h"
#include "tests/support/loopback.h"

namespace mirrorbus::bench {
namespace {

constexpr dds_domainid_t kDomain = 0;
constexpr size_t kSamplesPerTake = 1024;

int32_t Checked(int32_t result) {
  if (result < 0) throw std::runtime_error(absl::StrCat("DDS: ", dds_strretcode(result)));
  return result;
}

// Its UDP ports follow the endpoint's. It lasts as long as the process.
class DdsTopic {
 public:
  explicit DdsTopic(const std::string& endpoint) : qos_(dds_create_qos(), dds_delete_qos) {
    const std::string config = absl::StrCat(
        "<General><Interfaces><NetworkInterface address='127.0.0.1'/></Interfaces>"
        "<AllowMulticast>false</AllowMulticast>"
        "<MaxMessageSize>65500B</MaxMessageSize></General>"
        "<Discovery><ParticipantIndex>auto</ParticipantIndex>"
        "<Peers><Peer address='127.0.0.1'/></Peers><Ports><Base>",
        test::PortOf(endpoint),
        "</Base></Ports></Discovery>"
        "<Internal><WriteBatch>true</WriteBatch></Internal>");
    Checked(dds_create_domain(kDomain, config.c_str()));
    participant_ = Checked(dds_create_participant(kDomain, nullptr, nullptr));
    dds_qset_reliability(qos_.get(), DDS_RELIABILITY_RELIABLE, DDS_INFINITY);
    dds_qset_history(qos_.get(), DDS_HISTORY_KEEP_ALL, 0);
    dds_qset_durability(qos_.get(), DDS_DURABILITY_TRANSIENT_LOCAL);
    topic_ = Checked(dds_create_topic(participant_, &DdsDrone_desc, "swarm", qos_.get(), nullptr));
  }

  dds_entity_t Writer() const {
    return Checked(dds_create_writer(participant_, topic_, qos_.get(), nullptr));
  }
  dds_entity_t Reader() const {
    return Checked(dds_create_reader(participant_, topic_, qos_.get(), nullptr));
  }
  dds_entity_t WaitSet() const { return Checked(dds_create_waitset(participant_)); }

 private:
  std::unique_ptr<dds_qos_t, void (*)(dds_qos_t*)> qos_;
  dds_entity_t participant_ = 0;
  dds_entity_t topic_ = 0;
};

class DdsSource final : public UnattendedSource {
 public:
  DdsSource(const std::string& endpoint, const Swarm& swarm)
      : writer_(DdsTopic(endpoint).Writer()), swarm_(swarm) {
    for (const Entity& entity : swarm.entities()) Write(entity);
    EndTick();
  }

  void Publish() override {
    for (const uint32_t id : swarm_.removed_ids()) {
      const DdsDrone key = {.id = id};
      Checked(dds_unregister_instance(writer_, &key));
    }
    for (const Entity& entity : swarm_.moved_entities()) Write(entity);
    for (const uint32_t place : swarm_.created()) Write(swarm_.entities()[place]);
    EndTick();
  }

 private:
  void Write(const Entity& entity) const {
    const auto sample = std::bit_cast<DdsDrone>(entity);
    Checked(dds_write(writer_, &sample));
  }
  void EndTick() const {
    Write({.id = 0, .owner = static_cast<uint32_t>(swarm_.tick())});
    dds_write_flush(writer_);
  }

  dds_entity_t writer_;
  const Swarm& swarm_;
};

class DdsSink final : public Sink {
 public:
  DdsSink(const std::string& endpoint, OnTick on_tick) : on_tick_(std::move(on_tick)) {
    const DdsTopic topic(endpoint);
    reader_ = topic.Reader();
    wait_set_ = topic.WaitSet();
    Checked(dds_waitset_attach(wait_set_, dds_create_readcondition(reader_, DDS_ANY_STATE), 0));
    for (size_t i = 0; i < kSamplesPerTake; ++i) places_[i] = &samples_[i];
  }

  void Poll(std::chrono::milliseconds timeout) override {
    Checked(dds_waitset_wait(wait_set_, nullptr, 0, DDS_MSECS(timeout.count())));
    // Samples come by instance, so a tick is whole only once a take has left nothing behind.
    for (size_t count = kSamplesPerTake; count == kSamplesPerTake;) {
      count = Checked(
          dds_take(reader_, places_.data(), infos_.data(), kSamplesPerTake, kSamplesPerTake));
      for (size_t i = 0; i < count; ++i) Apply(samples_[i], infos_[i]);
    }
    for (const uint32_t tick : ticks_) on_tick_(tick, 0);
    ticks_.clear();
  }

  bool Holds(std::span<const Entity> entities) const override {
    return HoldsExactly(held_, entities);
  }

 private:
  void Apply(const DdsDrone& sample, const dds_sample_info_t& info) {
    if (info.instance_state != DDS_IST_ALIVE) {
      held_.erase(sample.id);
    } else if (sample.id == 0) {
      ticks_.push_back(sample.owner);
    } else {
      held_[sample.id] = std::bit_cast<Entity>(sample);
    }
  }

  OnTick on_tick_;
  dds_entity_t reader_ = 0;
  dds_entity_t wait_set_ = 0;
  std::array<DdsDrone, kSamplesPerTake> samples_{};
  std::array<void*, kSamplesPerTake> places_{};
  std::array<dds_sample_info_t, kSamplesPerTake> infos_{};
  std::vector<uint32_t> ticks_;
  Held held_;
};

}  // namespace

System CycloneDds() {
  return {
      .publish = [](const std::string& endpoint, Wiring,
                    const Swarm& swarm) { return std::make_unique<DdsSource>(endpoint, swarm); },
      .subscribe =
          [](const std::string& endpoint, Wiring, Sink::OnTick on_tick) {
            return std::make_unique<DdsSink>(endpoint, std::move(on_tick));
          }};
}

}  // namespace mirrorbus::bench
#else
mirrorbus::bench::System mirrorbus::bench::CycloneDds() {
  throw Skipped("it was built without Cyclone DDS");
}
#endif
