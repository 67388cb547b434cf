// The whiteboard's authority. page/mutators.ts predicts the same edits, without the checks.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <set>
#include <string>

#include "mirrorbus/bus.h"
#include "whiteboard_mirrorbus.h"

namespace whiteboard {
namespace {

using mirrorbus::ClientId;
using mirrorbus::Transaction;

constexpr size_t kMaxShapes = 2000;
constexpr size_t kMaxTextBytes = 1000;
constexpr size_t kMaxNameBytes = 100;
// How long a visitor whose connection is lost stays listed. Their edits can wait far longer.
constexpr std::chrono::seconds kGrace(2);

absl::Status Check(float x, float y, std::string_view text = {}) {
  if (!std::isfinite(x) || !std::isfinite(y)) return absl::InvalidArgumentError("That is no place");
  if (text.size() > kMaxTextBytes) return absl::InvalidArgumentError("That text is too long");
  return absl::OkStatus();
}

uint32_t TopLayer(Transaction& tx) {
  uint32_t top = 0;
  for (const auto& shape : tx.Scan<Shape>()) top = std::max(top, shape.layer());
  return top;
}

absl::Status Add(Transaction& tx, const mb::ShapeView& shape) {
  if (shape.id().size() > kMaxNameBytes) return absl::InvalidArgumentError("That id is too long");
  if (tx.Get<Shape>(shape.id())) return absl::AlreadyExistsError("That shape exists");
  if (tx.Scan<Shape>().size() >= kMaxShapes)
    return absl::ResourceExhaustedError("The board is full");
  mb::Shape value = shape.ToValue();
  value.layer = TopLayer(tx) + 1;
  tx.Put<Shape>(value);
  return Check(shape.x(), shape.y(), shape.text());
}

absl::Status MoveShape(Transaction& tx, const mb::MoveView& move) {
  auto shape = tx.Edit<Shape>(move.id());
  if (!shape) return absl::NotFoundError("That shape was erased");
  shape.set_x(move.x()).set_y(move.y());
  return Check(move.x(), move.y());
}

absl::Status StyleShape(Transaction& tx, const mb::StyleView& style) {
  auto shape = tx.Edit<Shape>(style.id());
  if (!shape) return absl::NotFoundError("That shape was erased");
  if (const auto hue = style.hue()) shape.set_hue(*hue);
  if (style.has_text()) shape.set_text(style.text());
  return Check(0, 0, style.text());
}

absl::Status EraseShape(Transaction& tx, const mb::EraseView& erase) {
  tx.Remove<Shape>(erase.id());
  return absl::OkStatus();
}

template <class View>
auto ForEditors(const std::set<ClientId>& editors,
                absl::Status (*mutator)(Transaction&, const View&)) {
  return [&editors, mutator](Transaction& tx, const View& arguments) {
    if (!editors.contains(tx.client())) return absl::PermissionDeniedError("Guests cannot edit");
    return mutator(tx, arguments);
  };
}

absl::Status Run(const std::string& broker, const std::string& secret) {
  auto bus = mirrorbus::Bus::ViaBroker(broker);
  if (!bus.ok()) return bus.status();
  std::set<ClientId> editors;
  auto board = bus->Publish<Shape, Visitor>(
      "whiteboard",
      {.take_over = true, .authority = true, .grace = kGrace, .auto_commit = true, .admit = true});
  if (!board.ok()) return board.status();

  // A page applies at each reconnection, before its edits are sent. So the right to edit comes from
  // the credential, and not from anything that ends when a visitor has been away for a while.
  board->OnApplicant([&](const mirrorbus::Applicant& applicant) {
    const bool editor = applicant.credential == secret;
    if (!editor && !applicant.credential.empty()) {
      board->Refuse(applicant.ticket, "This link is out of date").IgnoreError();
      return;
    }
    if (applicant.client && editor) editors.insert(*applicant.client);
    if (applicant.client && !editor) editors.erase(*applicant.client);
    board->Admit(applicant.ticket).IgnoreError();  // It fails only if the applicant has gone.
  });

  absl::Status status = board->AddMutator<Shape>("add", ForEditors(editors, Add));
  status.Update(board->AddMutator<Move>("move", ForEditors(editors, MoveShape)));
  status.Update(board->AddMutator<Style>("style", ForEditors(editors, StyleShape)));
  status.Update(board->AddMutator<Erase>("erase", ForEditors(editors, EraseShape)));

  auto& visitors = board->Collection<Visitor>();
  board->OnInput<Enter>([&](ClientId client, mb::EnterView enter) {
    const std::string_view name = enter.name().size() > kMaxNameBytes ? "Someone" : enter.name();
    const mb::Visitor visitor{.client = static_cast<uint64_t>(client),
                              .name = std::string(name),
                              .may_edit = editors.contains(client)};
    status.Update(visitors.Put(visitor).status());
  });
  board->OnInput<Point>([&](ClientId client, mb::PointView point) {
    auto visitor = visitors.Edit(static_cast<uint64_t>(client));
    if (visitor && Check(point.x(), point.y()).ok()) visitor.set_x(point.x()).set_y(point.y());
  });
  board->OnLeave([&](ClientId client) {
    visitors.Remove(static_cast<uint64_t>(client));
    // A client may have applied again just before its grace time ran out.
    const auto is_this = [client](const auto& applicant) { return applicant.client == client; };
    if (std::ranges::none_of(board->admitted(), is_this)) editors.erase(client);
  });

  while (status.ok()) {
    bus->Poll(std::chrono::seconds(1));
    status.Update(board->status());
  }
  return status;
}

}  // namespace
}  // namespace whiteboard

int main(int argc, char** argv) {
  const char* secret = std::getenv("WHITEBOARD_SECRET");  // NOLINT(concurrency-mt-unsafe)
  if (argc != 2 || secret == nullptr || *secret == '\0') {
    std::cerr << "usage: WHITEBOARD_SECRET=TEXT mirrorbus-whiteboard BROKER\n"
                 "examples/whiteboard/start.mjs runs this, a broker and the page.\n";
    return 2;
  }
  std::cerr << "mirrorbus-whiteboard: " << whiteboard::Run(argv[1], secret).message() << '\n';
  return 1;
}
