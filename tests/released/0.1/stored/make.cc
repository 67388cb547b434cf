// The application and clients whose data is in this folder. make.sh runs it twice, with a restart
// of the broker between, so that both snapshots and deltas hold clients' records.
//
// usage: make ENDPOINT 1|2, in a folder with the keys.
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <list>
#include <string>

#include "boards_mirrorbus.h"
#include "mirrorbus/bus.h"

namespace {

using namespace mirrorbus;
using namespace std::chrono_literals;
using boards::Shape;

std::string endpoint;
std::list<Bus> buses;

void Ok(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << '\n';
  std::_Exit(1);
}

std::string KeyIn(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  const std::string label = R"("secret_key":")";
  return path.ends_with(".pub") ? line : line.substr(line.find(label) + label.size(), 40);
}

Bus& Connect(const std::string& user) {
  const BusOptions keys = {.secret_key = KeyIn(user + ".key"), .server_key = KeyIn("broker.pub")};
  return buses.emplace_back(Bus::ViaBroker(endpoint, keys).value());
}

template <class Condition>
void Until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) Ok(absl::DeadlineExceededError("stuck"));
    for (Bus& bus : buses) bus.Poll(1ms);
  }
}

void Settle(Mirror& mirror) {
  Until([&] { return mirror.state() == MirrorState::kVerified && !mirror.pending_mutations(); });
}

void Store(Publisher& publisher) {
  Ok(publisher.Commit());
  Until([&] { return publisher.unacked_commits() == 0; });
}

absl::Status Vote(Transaction& tx, const boards::mb::ShapeView& vote) {
  auto shape = tx.Edit<Shape>(vote.name());
  if (!shape) return absl::NotFoundError("no such shape");
  shape.set_votes(shape.votes() + vote.votes());
  tx.SetResult(shape.votes());
  return absl::OkStatus();
}

SubscribeOptions As(const std::string& user) {
  return {.token = "the token of " + user + " for 0.1", .maps = true, .credential = "invited"};
}

}  // namespace

int main(int /*argc*/, char** argv) {
  endpoint = argv[1];
  const bool first = std::string(argv[2]) == "1";
  Bus& app = Connect("app");
  Bus& ada = Connect("ada");
  Bus& bob = Connect("bob");
  Service service = app.Serve("board/").value();
  Ok(service.WaitLive(30s));

  // No authority, no key, and a snapshot of several frames.
  Publisher archive = app.Publish<boards::Page>("archive", {.durable = true}).value();
  Ok(archive.WaitLive(30s));
  auto& pages = archive.Collection<boards::Page>();
  for (uint32_t number = 0; first && number < 40; ++number)
    Ok(pages.Put({.number = number, .text = std::string(65536, 'a' + number % 26)}).status());
  Store(archive);
  if (!first) Ok(pages.Put({.number = 40, .text = "the end"}).status());
  Store(archive);

  // An authority that assigns views, with maps of its own.
  PublishOptions options = {
      .durable = true, .authority = true, .grace = 1h, .maps = true, .auto_commit = true};
  options.assign_views = true;
  Publisher board = app.Publish<Shape>("board/1", options).value();
  Ok(board.AddMutator<Shape>("vote", Vote));
  Ok(board.WaitLive(30s));
  auto& shapes = board.Collection<Shape>();
  board.OnJoin([&](ClientId client) {
    const std::string user = board.UserOf(client);
    Ok(board.SetPlayer(client, shapes.Put({.name = user}, PrivateCellOf(client)).value()));
    Ok(board.AssignView(client, {user == "ada" ? PrivateCell(5) : Cell{7}}));
  });
  if (first) {
    Ok(shapes
           .Put({.name = "title",
                 .at = {1.5, -2},
                 .body = boards::mb::Body::FromLabel({.text = "Plans", .size = 20}),
                 .comments = {{{.text = "first"}, {.text = "zweite Größe", .size = 9}}}})
           .status());
    Ok(shapes.Put({.name = "line", .body = boards::mb::Body::FromStroke({{{{0, 0}, {3, 4}}}})}, 7)
           .status());
    Ok(shapes.Put({.name = "draft"}, PrivateCell(5)).status());
    Ok(shapes.Put({.name = "gone"}).status());
    Ok(board.Map("rules")->Put("max_votes", 100));
  }
  Store(board);
  if (!first) shapes.Remove("gone");
  Store(board);

  // An authority that admits its subscribers.
  options.assign_views = false;
  options.admit = true;
  Publisher minutes = app.Publish<>("minutes", options).value();
  minutes.OnApplicant([&](const Applicant& applicant) { Ok(minutes.Admit(applicant.ticket)); });
  Ok(minutes.WaitLive(30s));

  // Bob is there only the first time.
  std::list<Mirror> mirrors;
  for (const auto& [user, bus] : {std::pair("ada", &ada), {"bob", &bob}}) {
    if (!first && bus == &bob) continue;
    Mirror& voter = mirrors.emplace_back(bus->Subscribe<Shape>("board/1", As(user)).value());
    Ok(voter.Mutate<Shape>("vote", {.name = "title", .votes = 1}));
    Settle(voter);
    Ok(voter.Mutate<Shape>("vote", {.name = "title", .votes = 10}));
    Ok(voter.Mutate<Shape>("vote", {.name = "nothing", .votes = 1}));
    Settle(voter);

    Mirror& reader = mirrors.emplace_back(bus->Subscribe<>("minutes", As(user)).value());
    Ok(reader.Map("present")->Put(user, true));
    Settle(reader);

    // Maps that the broker hosts.
    Mirror& guest = mirrors.emplace_back(bus->Subscribe<>("room", As(user)).value());
    const SharedMap meta = guest.Map("meta").value();
    Ok(meta.Increment("visits"));
    Ok(guest.Map("files", {.lazy = true})->Put(user, std::string(300, user[0])));
    Settle(guest);
    if (first) {
      Ok(meta.Put("title", "Café"));
      Ok(meta.Put("ratio", 0.5));
      Ok(meta.Put("icon", std::vector<uint8_t>{0, 255}));
      Ok(meta.Put("layout", JsonText{R"({"columns":[1,2]})"}));
      Ok(meta.Put("old", true));
      Ok(guest.Map("placed", {.cell = 7})->Put("open", true));
    } else {
      Ok(meta.Remove("old"));
      Ok(guest.Map("files", {.lazy = true})->Put("later", std::vector<uint8_t>(200, 7)));
    }
    Settle(guest);
  }
  // As in a crash: nobody says goodbye, so the records stay.
  std::_Exit(0);
}
