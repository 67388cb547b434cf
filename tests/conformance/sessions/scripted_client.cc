#include "tests/conformance/sessions/scripted_client.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace mirrorbus::conformance {
namespace {

using ::vectors::Account;
using ::vectors::Transfer;

// Whether the mirror holds a cell is reported for the cells below this.
constexpr Cell kReportedCells = 8;

std::optional<MapValue> MapValueFrom(const Step& json) {
  if (json.is_null()) return std::nullopt;
  const std::string kind = json.begin().key();
  const Step& value = json.front();
  if (kind == "bool") return value.get<bool>();
  if (kind == "double") return value.get<double>();
  const std::string text = value;
  if (kind == "integer") return int64_t{std::stoll(text)};
  if (kind == "json") return JsonText{text};
  if (kind == "bytes") return std::vector<uint8_t>(text.begin(), text.end());
  return text;
}

Step JsonOfMapValue(const std::optional<MapValue>& value) {
  if (!value) return nullptr;
  if (const auto* flag = std::get_if<bool>(&*value)) return {{"bool", *flag}};
  if (const auto* real = std::get_if<double>(&*value))
    return {{"double", std::isinf(*real) ? Step("Infinity") : Step(*real)}};
  if (const auto* number = std::get_if<int64_t>(&*value))
    return {{"integer", absl::StrCat(*number)}};
  if (const auto* json = std::get_if<JsonText>(&*value)) return {{"json", json->text}};
  if (const auto* bytes = std::get_if<std::vector<uint8_t>>(&*value))
    return {{"bytes", std::string(bytes->begin(), bytes->end())}};
  return {{"string", std::get<std::string>(*value)}};
}

const char* NameOfChange(ChangeKind kind) {
  if (kind == ChangeKind::kAdded) return "added";
  return kind == ChangeKind::kUpdated ? "updated" : "removed";
}

std::vector<Tier> TiersOfStep(const Step& step) {
  std::vector<Tier> tiers;
  for (const Step& tier : step.value("tiers", Step::array()))
    tiers.push_back({tier.at("cells").get<std::vector<Cell>>(), tier.value("maxRate", 0.0)});
  return tiers;
}

Mirror SubscribeAsIn(const Step& step, Bus& bus) {
  SubscribeOptions options{.join = step.contains("token"),
                           .token = step.value("token", ""),
                           .maps = step.contains("maps")};
  if (step.contains("view")) options.view = step["view"].get<std::vector<Cell>>();
  options.tiers = TiersOfStep(step);
  return (options.maps ? bus.Subscribe<>(kTopic, options) : bus.Subscribe<Account>(kTopic, options))
      .value();
}

}  // namespace

// The payee is paid before the payer is checked, so that a failure has a write to undo.
absl::Status RunTransfer(Transaction& tx, ::vectors::mb::TransferView transfer) {
  const auto payee = tx.Get<Account>(transfer.payee());
  tx.Put<Account>({.name = std::string(transfer.payee()),
                   .balance = (payee ? payee->balance() : 0) + transfer.amount()});
  const auto payer = tx.Get<Account>(transfer.payer());
  const int left = (payer ? payer->balance() : 0) - transfer.amount();
  if (left < 0) return absl::FailedPreconditionError("the payer has too little");
  if (left == 0) {
    tx.Remove<Account>(transfer.payer());
  } else {
    tx.Edit<Account>(transfer.payer()).set_balance(left);
  }
  tx.SetResult(int64_t{left});
  return absl::OkStatus();
}

ScriptedClient::ScriptedClient(Bus& bus, const Step& subscribe)
    : mirror_(SubscribeAsIn(subscribe, bus)) {
  mirror_.OnSettled([this](const PendingWrite& write, const Outcome& outcome) {
    outcomes_.push_back({{"write", write.number},
                         {"code", absl::StatusCodeToString(outcome.reason.code())},
                         {"result", JsonOfMapValue(outcome.result)}});
  });
  if (!subscribe.contains("maps")) {
    if (subscribe.contains("token")) Must(mirror_.AddMutator<Transfer>("transfer", RunTransfer));
    mirror_.Collection<Account>().OnChange([this](const Change<Account>& change) {
      events_.push_back({{"key", change.entity().name()},
                         {"kind", change.left_view() ? "left view" : NameOfChange(change.kind())}});
    });
    mirror_.OnEvent<Account>([this](::vectors::mb::AccountView event, const EventInfo& info) {
      emitted_.push_back(absl::StrCat(std::string(event.name()), " of commit ", info.commit,
                                      ", with ", event.padding().size(), " bytes"));
    });
    mirror_.OnEventsMissed(
        [this](uint64_t count) { emitted_.push_back(absl::StrCat(count, " missed")); });
    return;
  }
  for (const auto& entry : subscribe["maps"].items()) {
    MapOptions options{.lazy = entry.value().value("lazy", false)};
    if (entry.value().contains("cell")) options.cell = entry.value()["cell"].get<Cell>();
    maps_.emplace(entry.key(), mirror_.Map(entry.key(), options).value());
  }
  mirror_.OnAnyMapChange([this](const MapChange& change) {
    events_.push_back({{"key", std::string(change.map) + "/" + std::string(change.key)},
                       {"kind", NameOfChange(change.kind)},
                       {"before", JsonOfMapValue(change.before)},
                       {"after", JsonOfMapValue(change.after)},
                       {"by", change.client == mirror_.client_id() ? "self"
                              : change.client                      ? "other"
                                                                   : "nobody"}});
  });
}

void ScriptedClient::Call(const Step& step) {
  const std::string in = step.at("in");
  if (in == "view") {
    Must(step.contains("cells") ? mirror_.SetView(step["cells"].get<std::vector<Cell>>())
                                : mirror_.ViewAll());
  } else if (in == "tiers") {
    Must(mirror_.SetTiers(TiersOfStep(step)));
  } else if (in == "transfer") {
    Must(mirror_.Mutate<Transfer>(
        "transfer",
        {.payer = step.at("payer"), .payee = step.at("payee"), .amount = step.at("amount")}));
  } else if (in == "cancel") {
    Must(mirror_.Cancel(step.at("write")).status());
  } else if (in == "baseline") {
    mirror_.RequestBaseline();
  } else {
    CallMap(step);
  }
}

void ScriptedClient::CallMap(const Step& step) {
  const std::string in = step.at("in");
  const SharedMap& map = maps_.at(step.at("map"));
  const std::string key = step.value("key", "");
  const std::optional<MapValue> value = MapValueFrom(step.value("value", Step()));
  if (in == "get") {
    map.Get(key);
  } else if (in == "set") {
    Must(value ? map.Put(key, *value) : map.Remove(key));
  } else if (in == "increment") {
    Must(map.Increment(key, value.value()));
  } else if (in == "swap") {
    Must(map.CompareAndSet(key, MapValueFrom(step.at("expected")), value));
  } else {
    Must(in == "clear" ? map.Clear() : absl::InvalidArgumentError("there is no call " + in));
  }
}

Step ScriptedClient::Observe() {
  Step out = {{"state", ToString(mirror_.state())},
              {"commit", absl::StrCat(mirror_.last_commit().number)},
              {"cells", Step::array()},
              {"pending", mirror_.pending_mutations()}};
  for (Cell cell = 0; cell < kReportedCells; ++cell) {
    if (mirror_.HasCell(cell)) out["cells"].push_back(cell);
  }
  const std::vector<TierStatus> tiers = mirror_.tiers();
  for (size_t tier = 0; tiers.size() > 1 && tier < tiers.size(); ++tier) {
    Step cells = Step::array();
    for (Cell cell = 0; cell < kReportedCells; ++cell) {
      if (mirror_.TierOf(cell) == tier) cells.push_back(cell);
    }
    out["tiers"].push_back({{"commit", absl::StrCat(tiers[tier].commit.number)}, {"cells", cells}});
  }
  std::map<std::string, Step> shown;
  if (maps_.empty()) {
    for (const auto account : mirror_.Collection<Account>())
      shown[std::string(account.name())] = {{"balance", account.balance()},
                                            {"cell", account.InCell()}};
  }
  for (const auto& [name, map] : maps_) {
    shown[name] = map.size();
    for (const auto& [key, value] : map.Entries())
      shown[absl::StrCat(name, "/", key)] = JsonOfMapValue(value);
  }
  out["shown"] = shown;
  std::stable_sort(events_.begin(), events_.end(),
                   [](const Step& a, const Step& b) { return a.at("key") < b.at("key"); });
  out["events"] = std::exchange(events_, Step::array());
  out["outcomes"] = std::exchange(outcomes_, Step::array());
  if (!emitted_.empty()) out["emitted"] = std::exchange(emitted_, Step::array());
  return out;
}

}  // namespace mirrorbus::conformance
