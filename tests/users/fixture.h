// A broker that takes signed tokens, and buses that the test's own thread polls.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "board_mirrorbus.h"
#include "lib/transport/keys.h"
#include "mirrorbus/broker.h"
#include "mirrorbus/bus.h"
#include "tests/cli/program.h"
#include "tests/users/issuer.h"

#define ASSERT_OK(status) ASSERT_EQ((status), absl::OkStatus())
#define AWAIT(condition) ASSERT_TRUE(Until([&] { return static_cast<bool>(condition); }))

namespace mirrorbus::test {

using board::Note;

inline testing::AssertionResult Names(const absl::Status& status, const std::string& part) {
  return Has(status.ToString(), {part});
}

class UsersTest : public testing::Test {
 protected:
  BrokerOptions Options() const {
    return {.listen = {FreeEndpoint()},
            .access = {.secret_key = secret_key_, .jwt = {{issuer_.key_file()}}}};
  }
  // It replaces any earlier one, at the same endpoint and with the same storage.
  void StartRoot() {
    root_.reset();
    BrokerOptions options = Options();
    options.listen = {endpoint_};
    options.data = folder_.Path("data");
    options.unload_after = Duration::zero();
    root_ = Broker::Start(options).value();
  }
  // Returns its endpoint. It has the root's own key, and so every right there.
  std::string StartRelay() {
    BrokerOptions options = Options();
    options.upstream = endpoint_;
    options.upstream_key = public_key_;
    return others_.emplace_back(Broker::Start(options).value()).endpoints().front();
  }

  // With `more`, it may read and write all boards for ten minutes.
  std::string Token(const std::string& user,
                    const nlohmann::json& more = nlohmann::json::object()) const {
    nlohmann::json claims = {{"sub", user},
                             {"exp", SecondsFromNow(600)},
                             {"mirrorbus", {{"subscribe", "board/*"}, {"write", "board/*"}}}};
    claims.update(more);
    return issuer_.Sign(claims);
  }
  Bus& Connect(BusOptions options, const std::string& endpoint = "") {
    options.server_key = public_key_;
    options.linger = {};
    return buses_.emplace_back(
        Bus::ViaBroker(endpoint.empty() ? endpoint_ : endpoint, options).value());
  }
  Bus& Application(const std::string& endpoint = "") {
    return Connect({.token = Token("app", {{"mirrorbus", {{"publish", "board/*"}}}})}, endpoint);
  }

  static absl::Status AddNote(Transaction& tx, const board::mb::NoteView& note) {
    tx.Put<Note>({.text = std::string(note.text()),
                  .author = std::string(tx.user()),
                  .claims = tx.claims()});
    return absl::OkStatus();
  }
  static Publisher OpenBoard(Bus& bus, const std::string& topic, PublishOptions options = {}) {
    options.authority = options.auto_commit = true;
    Publisher board = bus.Publish<Note>(topic, options).value();
    EXPECT_TRUE(board.AddMutator<Note>("add", AddNote).ok());
    return board;
  }
  static Mirror Join(Bus& bus, const std::string& topic, SubscribeOptions options = {}) {
    options.join = true;
    Mirror mirror = bus.Subscribe<Note>(topic, options).value();
    EXPECT_TRUE(mirror.AddMutator<Note>("add", AddNote).ok());
    return mirror;
  }
  // Counts it in `confirmed_`, and fails the test at any other outcome.
  void Add(Mirror& mirror, const std::string& text) {
    ASSERT_OK(mirror.Mutate<Note>("add", {.text = text}, [this](const Outcome& outcome) {
      EXPECT_EQ(outcome.fate, Fate::kConfirmed) << outcome.reason;
      ++confirmed_;
    }));
  }

  template <class Condition>
  bool Until(Condition condition) {
    return RunUntil(condition, [this] {
      bool news = false;
      for (Bus& bus : buses_) news |= bus.Poll();
      if (!news) std::this_thread::sleep_for(std::chrono::microseconds(500));
    });
  }

  const ScratchFolder folder_;
  const Issuer issuer_{"ES256"};
  const std::string secret_key_ = transport::NewSecretKey();
  const std::string public_key_ = transport::PublicKeyOf(secret_key_).value();
  const std::string endpoint_ = FreeEndpoint();
  std::optional<Broker> root_;
  std::list<Broker> others_;
  std::list<Bus> buses_;
  int confirmed_ = 0;
};

}  // namespace mirrorbus::test
