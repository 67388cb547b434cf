// A hub and its clients on simulated time, over a real database whose batches a test can hold up.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <random>

#include "brokers/server/hub.h"
#include "tests/storage/shop.h"
#include "tests/support/manual_executor.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::test {

class Rig : public testing::Test, wire::MessageSink {
 protected:
  // Counts commits, and fails them on request.
  struct Disk final : storage::Database {
    absl::StatusOr<storage::Catalog> List() override { return real->List(); }
    absl::StatusOr<std::vector<wire::Body>> Read(const std::string& topic) override;
    absl::Status Commit(std::span<const storage::Write> writes) override;
    absl::Status ChangePrefixes(std::span<const storage::Prefix> from,
                                std::span<const storage::Prefix> to) override {
      return real->ChangePrefixes(from, to);
    }
    absl::Status Probe() override {
      return full_for.empty() ? real->Probe() : absl::ResourceExhaustedError("the disk is full");
    }

    std::unique_ptr<storage::Database> real;
    size_t commits = 0;
    size_t reads = 0;
    std::string full_for;  // A topic.
  };

  Rig();
  ~Rig() override;

  // As after kill -9: a batch that is held is lost.
  void Restart();
  // Until and Pass poll it.
  Bus& Connect();
  // Its messages are lost, both ways.
  void Cut(const Bus& bus, bool cut);
  Mirror Follow(std::string_view topic = kShop, const SubscribeOptions& options = {});
  [[nodiscard]] bool Until(const std::function<bool()>& condition);
  void Pass(Duration duration);
  // The oldest that is held.
  void RunLengthyBatch();
  testing::AssertionResult Shows(Mirror& mirror, const std::string& items);

  const ScratchFolder folder_;
  Disk disk_;
  BrokerOptions options_;
  bool has_storage_ = true;
  size_t compact_bytes_ = size_t{1} << 20;
  Duration tick_ = std::chrono::milliseconds(5);
  bool hold_batches_ = false;
  size_t heavy_work_ = 0;    // If set, the next hub has an executor, and lengthy batches.
  bool hold_heavy_ = false;  // Those do not run by themselves.
  ManualExecutor executor_;
  std::deque<storage::Batch> lengthy_;
  std::unique_ptr<broker::Hub> hub_;

 private:
  class Port;
  bool Send(const wire::Message& message) override;
  void Tick();

  wire::Time now_ = wire::Time() + std::chrono::hours(1);
  std::mt19937_64 random_;
  std::optional<storage::Batch> batch_;
  std::map<std::string, Port*, std::less<>> ports_;
  std::list<Bus> buses_;
};

}  // namespace mirrorbus::test
