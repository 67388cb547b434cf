#include "brokers/common/builtins.h"

#include <algorithm>

#include "schemas/builtin_types.h"

namespace mirrorbus::broker {
namespace {

using schema::kClientRecordName;

constexpr std::string_view kLobbyName = "mirrorbus.builtin.Lobby";
constexpr std::string_view kRemovalName = "mirrorbus.builtin.MapRemoval";

// A publisher may have given these names to any type at all.
state::Bytes FieldNamed(const state::Table& table, const uint8_t* row, std::string_view name) {
  const std::vector<schema::Field>& fields = table.type()->fields;
  for (uint32_t column = 0; column < fields.size(); ++column) {
    if (fields[column].name == name) return table.Read(row, column).value_or(state::Bytes());
  }
  return {};
}

uint64_t NumberNamed(const state::Table& table, const uint8_t* row, std::string_view name) {
  const state::Bytes bytes = FieldNamed(table, row, name);
  if (bytes.size() == 1) return bytes[0];
  return bytes.size() == sizeof(uint64_t) ? state::Load<uint64_t>(bytes.data()) : 0;
}

}  // namespace

std::optional<ClientRecord> FindClientRecord(const state::Store& store, ClientId client) {
  const state::Table* table = store.Find(kClientRecordName);
  if (table == nullptr || !table->type()->key) return std::nullopt;
  const uint8_t* row = table->FindKey({reinterpret_cast<const uint8_t*>(&client), sizeof client});
  if (row == nullptr) return std::nullopt;
  const state::Bytes user = FieldNamed(*table, row, "user");
  return ClientRecord{NumberNamed(*table, row, "log"),
                      NumberNamed(*table, row, "taken"),
                      {reinterpret_cast<const char*>(user.data()), user.size()},
                      FieldNamed(*table, row, "calls")};
}

bool HasClients(const state::Store& store) {
  const state::Table* lobby = store.Find(kLobbyName);
  return lobby != nullptr && lobby->size() != 0;
}

std::optional<int64_t> LastWriterLeft(const state::Store& store, int64_t in_lobby) {
  const state::Table* records = store.Find(kClientRecordName);
  std::optional<int64_t> last;
  for (uint32_t slot = 0; records != nullptr && slot < records->slots(); ++slot) {
    const uint8_t* row = records->Row(slot);
    if (row == nullptr || NumberNamed(*records, row, "refused_only") != 0) continue;
    const auto left = static_cast<int64_t>(NumberNamed(*records, row, "left"));
    last = std::max(last.value_or(0), left != 0 ? left : in_lobby);
  }
  return last;
}

bool IsBuiltinType(std::string_view name) { return schema::IsBuiltinName(name); }

bool IsVacant(const state::Store& store) {
  for (uint32_t i = 0; i < store.collections(); ++i) {
    const std::string& name = store.table(i).type()->name;
    if (name == kClientRecordName || name == kLobbyName || name == kRemovalName) continue;
    if (!IsBuiltinType(name) || store.table(i).size() != 0) return false;
  }
  return true;
}

}  // namespace mirrorbus::broker
