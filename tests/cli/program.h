// Running the mirrorbus program, and reading what it prints with a JSON reader of the tests' own.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/child_process.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch_folder.h"

namespace mirrorbus::test {

using Args = std::vector<std::string>;
using Process = std::unique_ptr<ChildProcess>;

struct Finished {
  int code = -1;
  std::string output;
  std::string errors;
};

// What a reader of put, remove and commit lines holds: entities by their key or id, as JSON text.
using Entities = std::map<std::string, nlohmann::json>;

class Replay {
 public:
  explicit Replay(std::string key_field) : key_field_(std::move(key_field)) {}

  // Returns the line, parsed.
  nlohmann::json Apply(std::string_view text);
  // Reads from `sub` up to a verified commit that is at least this one.
  testing::AssertionResult Follow(ChildProcess& sub, uint64_t commit);

  const Entities& entities() const { return entities_; }

 private:
  std::string key_field_;
  Entities entities_;
};

Args operator+(Args first, const Args& rest);
std::vector<std::string> Lines(const std::string& text);
testing::AssertionResult Has(const std::string& text, const std::vector<std::string>& parts);
// Reads standard error up to a line with this text.
testing::AssertionResult Says(ChildProcess& process, const std::string& text);

// Gives each test a scratch folder with a schema, and a broker endpoint of its own.
class ProgramTest : public testing::Test {
 protected:
  Process Start(Args args) const;
  Finished Run(Args args, std::string_view input = "") const;
  // Expects this exit code, and these parts on standard error.
  void ExpectExit(int code, Args args, const std::vector<std::string>& parts,
                  std::string_view input = "") const;
  // Expects success, and returns standard output.
  std::string Output(Args args, std::string_view input = "") const;
  // Returns once it listens.
  void StartBroker(Args flags = {});

  // `pub` of the topic "t" with the schema below.
  Args Pub(const Args& more = {}) const;
  // The entities that `dump` prints for "t", by key.
  Entities Dump(const std::string& key_field = "name", const Args& more = {}) const;

  ScratchFolder folder_;
  std::string schema_ = folder_.Write("game.fbs", R"(
    namespace game;
    table Player { name:string (key); hp:ushort = 100; x:float; }
    table Spark { heat:int; }
    root_type Player;
  )");
  std::string endpoint_ = FreeEndpoint();  // Passed as MIRRORBUS_BROKER.
  Process broker_;
};

}  // namespace mirrorbus::test
