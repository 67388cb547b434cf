// A publisher that edits at random, and writes down in a plain map what it means each commit to be.
#pragma once

#include <map>

#include "tests/simulation/programs/model.h"
#include "tests/simulation/programs/process.h"

namespace mirrorbus::sim {

struct Workload {
  size_t entities = 20;
  size_t vector_bytes = 40;
  int edits_per_commit = 4;
  bool roaming = false;  // Each commit also moves a unit to another cell.
};

class Author : public Process {
 public:
  Author(Net& net, bool via_broker, const PublishOptions& options, const Workload& workload,
         int number, Ledger& ledger, Dice& dice);

  // Edits stay open for a while, and are now and then abandoned.
  void Step(bool writing);
  Publisher& publisher() { return publisher_; }
  bool excused() const { return Excused(publisher_, number_); }
  bool committed() const { return committed_ && !owes_commit_; }

 private:
  template <class Value>
  struct Entry {
    Value value;
    Cell cell = 0;
    Print print;
    void Reprint() { print = PrintOf(value, cell); }
  };
  struct World {
    std::map<std::string, Entry<mb::Unit>> units;
    std::map<EntityId, Entry<mb::Marker>> markers;
  };
  void Begin();
  void Commit();
  void ReadBack();
  Prints Expected() const;
  Entities ExpectedById();
  void Edit();
  void Roam();
  void Put(const std::string& name);
  void EditUnit(Entry<mb::Unit>& entry);
  void EditVoxels(mb::Unit& unit, mb::UnitEditor& editor);
  void EditMarker();
  std::vector<uint8_t> RandomBytes(size_t size);
  Cell RandomCell() { return authority_ && dice_.Percent(15) ? PrivateCell(1) : dice_.Below(4); }
  void Emit(std::optional<ClientId> client);
  void ServeClients();
  void PutSecret(ClientId client, const mb::Unit& unit);
  void Assign(ClientId client);

  const Workload workload_;
  const int number_;
  const bool authority_;
  const bool assigns_views_;
  Ledger& ledger_;
  Dice& dice_;
  Publisher publisher_;
  const uint64_t stored_at_start_;
  bool waiting_;
  bool begun_ = false;
  Time idle_commit_at_ = wire::kNever;
  bool committed_ = false;
  bool owes_commit_ = true;
  Prints last_;
  World world_;
  std::vector<Emitted> open_events_;
  uint64_t emitted_ = 0;
};

}  // namespace mirrorbus::sim
