#include "tests/simulation/programs/author.h"

#include <cmath>
#include <cstring>

namespace mirrorbus::sim {
namespace {

std::string AwayNote(ClientId client) { return SecretOf(client) + "?"; }

// Deltas carry a number's low bits, so this moves its bits: by a step either way, which from near 0
// wraps around, or by a teleport. Or it gives one of the `usual` values, so that some change back.
template <class Number>
Number MovedNumber(Number number, uint64_t chance, std::initializer_list<Number> usual) {
  const uint64_t way = chance % 8;
  if (way < 3) return usual.begin()[chance / 8 % usual.size()];
  const uint64_t step = uint64_t{1} << (chance >> 3) % 12;
  const uint64_t distance = way == 3 ? chance : step - (chance >> 32) % 2;
  uint64_t bits = 0;
  std::memcpy(&bits, &number, sizeof number);
  bits = way % 2 == 0 ? bits + distance : bits - distance;
  std::memcpy(&number, &bits, sizeof number);
  return number;
}

float MovedHeight(float height, uint64_t chance) {
  return MovedNumber<uint16_t>(static_cast<uint16_t>(height), chance >> 16, {0, 1});
}

// A small step, which near the diagonals changes the component that is left out, or a jump.
mb::Turn MovedTurn(const mb::Turn& turn, uint64_t chance) {
  const float reach = chance % 4 == 0 ? 2.0F : 0.02F;
  const auto moved = [&](float part, int shift) {
    return part + reach * (static_cast<float>(chance >> shift & 0xff) - 127.5F) / 128;
  };
  const mb::Turn from = chance % 16 == 1 ? mb::Turn{0.5F, -0.5F, 0.5F, -0.5F} : turn;
  const mb::Turn to = {moved(from.x, 8), moved(from.y, 16), moved(from.z, 24), moved(from.w, 32)};
  const float length = std::sqrt(to.x * to.x + to.y * to.y + to.z * to.z + to.w * to.w);
  return {to.x / length, to.y / length, to.z / length, to.w / length};
}

bool SameRotation(const mb::Turn& a, const mb::Turn& b) {
  return std::abs(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w) > 0.9999F;
}

}  // namespace

Author::Author(Net& net, bool via_broker, const PublishOptions& options, const Workload& workload,
               int number, Ledger& ledger, Dice& dice)
    : Process(net, via_broker),
      workload_(workload),
      number_(number),
      authority_(options.authority),
      assigns_views_(options.assign_views),
      ledger_(ledger),
      dice_(dice),
      publisher_(bus_.Publish<Unit, Marker>(kTopic, options).value()),
      stored_at_start_(StoredTick()),
      waiting_(options.take_over || options.durable) {
  ServeClients();
}

void Author::ServeClients() {
  // Inputs that were on their way are lost with its session.
  publisher_.OnState([this](PublisherState) {
    if (authority_ && committed_) idle_commit_at_ = net_.now();
  });
  publisher_.OnJoin([this](ClientId client) {
    Begin();
    mb::Unit unit{.name = SecretOf(client), .hp = kUnassigned};
    if (const auto former = world_.units.find(unit.name); former != world_.units.end()) {
      Require(former->second.value.note == AwayNote(client), "a client joins once");
      unit.pos = former->second.value.pos;
    }
    PutSecret(client, unit);
    if (assigns_views_ && dice_.Percent(80)) Assign(client);
    Emit(client);
  });
  publisher_.OnLeave([this](ClientId client) {
    Begin();
    // Its unit goes on counting its inputs, as its record does.
    const auto found = world_.units.find(SecretOf(client));
    Require(found != world_.units.end() && found->second.value.note != AwayNote(client),
            "only a client that joined leaves");
    mb::Unit unit = found->second.value;
    unit.hp = kUnassigned;
    unit.note = AwayNote(client);
    PutSecret(client, unit);
  });
  publisher_.OnInput<Marker>([this](ClientId client, const mb::MarkerView& input) {
    Begin();
    mb::Unit unit = world_.units.at(SecretOf(client)).value;
    Require(unit.pos.x == 0 || input.weight() == unit.pos.x + 1,
            "inputs are taken once and in order");
    unit.pos.x = static_cast<float>(input.weight());
    unit.note = SecretOf(client) + std::string(dice_.Below(3), '!');
    PutSecret(client, unit);
    if (dice_.Percent(30)) Emit(client);
  });
}

void Author::PutSecret(ClientId client, const mb::Unit& unit) {
  Entry<mb::Unit>& entry = world_.units[unit.name] = {unit, PrivateCellOf(client)};
  entry.Reprint();
  Require(publisher_.Collection<Unit>().Put(unit, entry.cell).ok(),
          "an authority may use private cells");
  owes_commit_ = true;
}

void Author::Emit(std::optional<ClientId> client) {
  mb::Unit event{.name = std::to_string(number_) + "/" + std::to_string(++emitted_)};
  EmitOptions options{.client = client};
  if (client) {
    event.note = SecretOf(*client);
  } else if (dice_.Percent(80)) {
    options.cell = RandomCell();
  }
  if (dice_.Percent(30)) event.voxels = RandomBytes(dice_.Below(40));
  if (dice_.Percent(30)) options.lifetime = std::chrono::milliseconds(dice_.Pick({30, 500, 20000}));
  const absl::Status status = publisher_.Emit<Unit>(event, options);
  if (absl::IsResourceExhausted(status)) return;
  Require(status.ok(), "an event can be emitted while there is room");
  const Cell cell = client ? PrivateCellOf(*client) : options.cell.value_or(0);
  open_events_.push_back({PrintOf(event, cell), options.lifetime});
}

void Author::Assign(ClientId client) {
  mb::Unit unit = world_.units.at(SecretOf(client)).value;
  unit.hp = dice_.Below(1 << kAssignable.size());
  std::vector<Cell> cells;
  for (size_t i = 0; i < kAssignable.size(); ++i) {
    if ((unit.hp >> i & 1) != 0) cells.push_back(kAssignable[i]);
  }
  const bool tiered = dice_.Percent(60);
  std::vector<Tier> tiers = {{}, {{}, dice_.Pick({0.0, 8.0})}, {{}, dice_.Pick({8.0, 1.0})}};
  for (size_t i = 0; i < kAssignable.size(); ++i) {
    if ((unit.hp >> i & 1) != 0) tiers[AssignedTier(i)].cells.push_back(kAssignable[i]);
  }
  if (tiered) unit.hp |= kAssignedInTiers;
  Require(
      (tiered ? publisher_.AssignTiers(client, tiers) : publisher_.AssignView(client, cells)).ok(),
      "a client in the lobby can be given a view");
  PutSecret(client, unit);
}

void Author::Step(bool writing) {
  Poll();
  if (paused()) return;
  if (excused()) return;
  RequireUnrefused(publisher_);
  if (waiting_ && publisher_.state() != PublisherState::kLive) return;
  waiting_ = false;
  Begin();
  Require(!net_.disk || !committed_ || publisher_.unacked_commits() != 0 ||
              publisher_.last_commit().tick <= StoredTick(),
          "a durable commit is acked only once it is stored");
  if (!writing) {
    // An authority asks in a commit for inputs that were abandoned or lost, so it goes on
    // committing.
    if (owes_commit_ || net_.now() >= idle_commit_at_) Commit();
    return;
  }
  if (assigns_views_ && dice_.Percent(5)) {
    const std::vector<LobbyEntry> lobby = publisher_.lobby();
    if (!lobby.empty()) Assign(lobby[dice_.Below(lobby.size())].client);
  }
  if (dice_.Percent(25)) {
    for (int edits = dice_.Below(workload_.edits_per_commit + 1); edits > 0; --edits) Edit();
  }
  while (dice_.Percent(15)) Emit(std::nullopt);
  if (dice_.Percent(25)) {
    if (workload_.roaming) Roam();
    return Commit();
  }
  if (dice_.Below(100) == 0 && committed_) {
    publisher_.Abandon();
    open_events_.clear();
    if (!publisher_.lobby().empty()) idle_commit_at_ = net_.now();
    Require(ContentsOf(publisher_) == last_, "Abandon restores the last commit");
    ReadBack();
  }
}

void Author::Begin() {
  if (std::exchange(begun_, true)) return;
  Require(publisher_.last_commit().tick >= stored_at_start_ || net_.disk->failures() != 0,
          "a durable publisher continues from what is stored");
  if (publisher_.last_commit().number != 0) {
    Require(ContentsOf(publisher_) == ledger_.at(publisher_.last_commit().tick).prints,
            "a takeover continues a committed state");
    return ReadBack();
  }
  for (size_t i = 0; i < workload_.entities; ++i) Put(std::to_string(i));
}

// Only where the publisher's contents have just been checked.
void Author::ReadBack() {
  world_ = {};
  for (const auto unit : publisher_.Collection<Unit>()) {
    world_.units[std::string(unit.name())] = {unit.ToValue(), unit.InCell(), PrintOf(unit)};
  }
  for (const auto marker : publisher_.Collection<Marker>()) {
    world_.markers[marker.Id()] = {marker.ToValue(), marker.InCell(), PrintOf(marker)};
  }
}

Prints Author::Expected() const {
  Prints prints;
  for (const auto& [name, unit] : world_.units) prints.push_back(unit.print);
  for (const auto& [id, marker] : world_.markers) prints.push_back(marker.print);
  std::sort(prints.begin(), prints.end());
  return prints;
}

Entities Author::ExpectedById() {
  Entities entities;
  for (const auto& [name, unit] : world_.units)
    entities.emplace_back(publisher_.Collection<Unit>().Find(name).value().Id(), unit.print);
  for (const auto& [id, marker] : world_.markers) entities.emplace_back(id, marker.print);
  std::sort(entities.begin(), entities.end());
  return entities;
}

void Author::Commit() {
  if (idle_commit_at_ != wire::kNever) idle_commit_at_ = net_.now() + std::chrono::seconds(5);
  last_ = Expected();
  const CommitInfo parent = publisher_.last_commit();
  ledger_.push_back({.publisher = number_,
                     .prints = last_,
                     .parent = parent.number != 0 ? std::optional(parent.tick) : std::nullopt,
                     .time = net_.now(),
                     .events = std::exchange(open_events_, {}),
                     .entities = ExpectedById()});
  Require(publisher_.Commit(ledger_.size() - 1).ok(), "a commit succeeds");
  committed_ = true;
  owes_commit_ = false;
}

std::vector<uint8_t> Author::RandomBytes(size_t size) {
  std::vector<uint8_t> bytes(size);
  uint64_t bits = dice_.Bits();
  for (uint8_t& byte : bytes) byte = (bits = bits * 6364136223846793005 + 1) >> 56;
  return bytes;
}

void Author::Put(const std::string& name) {
  Entry<mb::Unit>& entry = world_.units[name];
  entry = {{.name = name, .hp = static_cast<uint16_t>(dice_.Below(3))}, RandomCell()};
  if (dice_.Percent(70)) entry.value.voxels = RandomBytes(dice_.Below(workload_.vector_bytes));
  entry.Reprint();
  Require(publisher_.Collection<Unit>().Put(entry.value, entry.cell).ok(), "a put succeeds");
}

void Author::Edit() {
  if (dice_.Percent(15)) return EditMarker();
  // A few entities get most of the edits, so that values change back and slots are reused.
  const std::string name =
      std::to_string(dice_.Below(dice_.Percent(60) ? 4 : workload_.entities + 4));
  const auto found = world_.units.find(name);
  if (found == world_.units.end() || dice_.Percent(5)) return Put(name);
  if (dice_.Percent(85)) return EditUnit(found->second);
  world_.units.erase(found);
  Require(publisher_.Collection<Unit>().Remove(name), "an entity that was put can be removed");
}

void Author::Roam() {
  const auto found = world_.units.find(std::to_string(dice_.Below(8)));
  if (found == world_.units.end()) return;
  Entry<mb::Unit>& entry = found->second;
  publisher_.Collection<Unit>().Edit(found->first).MoveToCell(entry.cell = RandomCell());
  entry.Reprint();
}

void Author::EditUnit(Entry<mb::Unit>& entry) {
  mb::Unit& unit = entry.value;
  mb::UnitEditor editor = publisher_.Collection<Unit>().Edit(unit.name);
  switch (dice_.Below(7)) {
    case 0:
    case 1:
      editor.set_hp(unit.hp = MovedNumber<uint16_t>(unit.hp, dice_.Bits(), {0, 1}));
      break;
    case 2:
      editor.set_pos(unit.pos = {MovedNumber(unit.pos.x, dice_.Bits(), {0.0F, -0.0F}),
                                 MovedNumber(unit.pos.y, dice_.Bits(), {1.5F, std::nanf("")})});
      break;
    case 3:
      editor.set_note(
          *(unit.note = dice_.Pick<const char*>({"", "short", "too long to sit in its own row"})));
      break;
    case 4:
      editor.MoveToCell(entry.cell = RandomCell());
      break;
    default:
      EditVoxels(unit, editor);
  }
  entry.Reprint();
}

void Author::EditVoxels(mb::Unit& unit, mb::UnitEditor& editor) {
  if (!unit.voxels || unit.voxels->empty() || dice_.Percent(20)) {
    if (!unit.voxels) unit.voxels.emplace();
    unit.voxels->resize(dice_.Below(workload_.vector_bytes));
    editor.resize_voxels(unit.voxels->size());
    return;
  }
  if (dice_.Percent(5)) {
    unit.voxels.reset();
    editor.clear_voxels();
    return;
  }
  const size_t first = dice_.Below(unit.voxels->size());
  const std::vector<uint8_t> bytes =
      RandomBytes(std::min<size_t>(dice_.Pick({1, 1, 300}), unit.voxels->size() - first));
  std::copy(bytes.begin(), bytes.end(), unit.voxels->data() + first);
  if (dice_.Percent(30)) {
    editor.set_voxels(*unit.voxels);
  } else {
    editor.set_voxels_range(first, bytes);
  }
}

void Author::EditMarker() {
  auto& markers = publisher_.Collection<Marker>();
  const uint64_t chance = dice_.Bits();
  Entry<mb::Marker> entry{{static_cast<double>(chance % 3), MovedHeight(0, chance)}, RandomCell()};
  if (world_.markers.size() <= dice_.Below(6)) {
    entry.Reprint();
    world_.markers[markers.Put(entry.value, entry.cell).value()] = entry;
    return;
  }
  const auto chosen = std::next(world_.markers.begin(), dice_.Below(world_.markers.size()));
  if (dice_.Percent(50)) {
    Require(markers.Remove(chosen->first), "an id resolves while its entity lives");
    world_.markers.erase(chosen);
  } else {
    mb::Marker& marker = chosen->second.value;
    mb::MarkerEditor editor = markers.Edit(chosen->first);
    editor.set_weight(marker.weight = MovedNumber(marker.weight, chance, {0.0, 1.0, 2.0}));
    editor.set_height(marker.height = MovedHeight(marker.height, chance));
    // The model has no quantiser, so it keeps the publisher's rounding.
    const mb::Turn turn = MovedTurn(marker.turn, chance);
    editor.set_turn(turn);
    Require(SameRotation(marker.turn = editor.turn(), turn), "a quaternion keeps its rotation");
    chosen->second.Reprint();
  }
}

}  // namespace mirrorbus::sim
