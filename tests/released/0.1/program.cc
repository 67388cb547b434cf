// A user's program, written against version 0.1.
#include <iostream>
#include <stdexcept>

#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "mirrorbus/grid.h"
#include "shop_mirrorbus.h"

namespace {

using mirrorbus::Bus;
using shop::Item;
using shop::Order;

constexpr std::chrono::minutes kPatience(2);

void Expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}
void Ok(const absl::Status& status) { Expect(status.ok(), status.ToString().c_str()); }

absl::Status Sell(mirrorbus::Transaction& tx, const shop::mb::OrderView& order) {
  const auto item = tx.Get<Item>(order.name());
  if (!item || item->stock() < order.count()) return absl::FailedPreconditionError("sold out");
  tx.Edit<Item>(order.name()).set_stock(item->stock() - order.count());
  tx.SetResult(int64_t{order.count()});
  return absl::OkStatus();
}

void Replicate(Bus& bus) {
  auto publisher = bus.Publish<Item>("shelf", {.if_taken = mirrorbus::IfTaken::kReplace}).value();
  auto& items = publisher.Collection<Item>();
  const auto grid = mirrorbus::Grid2::Create(10).value();
  const mirrorbus::EntityId pen =
      items.Put({.name = "pen", .prices = {{3, 4}}}, grid.CellAt({1, 1})).value();
  Ok(items.Put({.name = "far"}, grid.CellAt({99, 99})).status());
  Ok(publisher.Commit());

  auto mirror = bus.Subscribe<Item>("shelf", {.view = grid.Within({0, 0}, 5).value()}).value();
  Ok(mirror.WaitVerified(kPatience));
  auto& seen = mirror.Collection<Item>();
  Expect(seen.size() == 1 && seen.Find("pen")->Id() == pen, "the view holds the pen alone");

  int growth = 0;
  seen.OnChange([&growth](const mirrorbus::Change<Item>& change) {
    if (change.kind() == mirrorbus::ChangeKind::kUpdated &&
        change.Changed(shop::mb::ItemField::stock))
      growth = change.entity().stock() - change.before().stock();
  });
  items.Edit(pen).set_stock(8).set_spot({2, 3}).set_size(shop::mb::Size::Large).set_prices_at(1, 5);
  Ok(publisher.Commit(/*tick=*/7));
  Ok(mirror.WaitVerified(publisher.last_commit().number, kPatience));
  const auto value = seen.Find(pen)->ToValue();
  Expect(growth == 7 && value.spot.y == 3 && value.prices->at(1) == 5, "the edit arrives");
  Expect(mirror.last_commit().tick == 7 && mirror.stats().divergences == 0, "with its tick");
}

void Write(Bus& bus) {
  auto authority =
      bus.Publish<Item>("till", {.authority = true, .maps = true, .auto_commit = true}).value();
  Ok(authority.AddMutator<Order>("sell", Sell));
  int asked = 0;
  authority.OnInput<Order>([&asked](mirrorbus::ClientId, auto order) { asked = order.count(); });
  Ok(authority.WaitLive(kPatience));
  Ok(authority.Collection<Item>().Put({.name = "pen", .stock = 5}).status());
  Ok(authority.Commit());

  auto client = bus.Subscribe<Item>("till", {.maps = true}).value();
  Ok(client.AddMutator<Order>("sell", Sell));
  Ok(client.WaitVerified(authority.last_commit().number, kPatience));
  std::vector<mirrorbus::Outcome> outcomes;
  const auto keep = [&outcomes](const mirrorbus::Outcome& outcome) { outcomes.push_back(outcome); };
  Ok(client.Send<Order>({.count = 9}).status());
  Ok(client.Mutate<Order>("sell", {.name = "pen", .count = 3}, keep));
  Ok(client.Mutate<Order>("sell", {.name = "pen", .count = 3}, keep));
  Expect(client.Collection<Item>().Find("pen")->stock() == 2, "a mutation shows at once");
  const mirrorbus::SharedMap totals = client.Map("totals").value();
  Ok(totals.Increment("visits", 2));
  Ok(client.WaitSettled(kPatience));
  Expect(outcomes.at(0).result == mirrorbus::MapValue(3), "the first sale is confirmed");
  Expect(outcomes.at(1).fate == mirrorbus::Fate::kRejected, "the second is rejected");
  Expect(totals.Get("visits") == mirrorbus::MapValue(2), "the map counts");
  Expect(asked == 9 && client.lobby().at(0).client == client.client_id(), "the input is taken");
}

}  // namespace

int main() try {
  const auto broker = mirrorbus::Broker::Start({.listen = {"tcp://127.0.0.1:*"}}).value();
  Bus bus = Bus::ViaBroker(broker.endpoints().at(0)).value();
  Replicate(bus);
  Write(bus);
  Ok(broker.status());
  return 0;
} catch (const std::exception& error) {
  std::cerr << "not so: " << error.what() << '\n';
  return 1;
}
