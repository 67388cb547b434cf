#include "tests/cli/program.h"

#include <sstream>

namespace mirrorbus::test {

nlohmann::json Replay::Apply(std::string_view text) {
  nlohmann::json line = nlohmann::json::parse(text);
  if (line.contains("put")) {
    entities_[(line.contains("id") ? line["id"] : line["put"].at(key_field_)).dump()] = line["put"];
  } else if (line.contains("remove")) {
    EXPECT_EQ(entities_.erase(line["remove"].dump()), 1) << text;
  }
  return line;
}

testing::AssertionResult Replay::Follow(ChildProcess& sub, uint64_t commit) {
  while (const std::optional<std::string> text = sub.ReadLine()) {
    const nlohmann::json line = Apply(*text);
    if (line.value("verified", false) && line["commit"] >= commit) {
      return testing::AssertionSuccess();
    }
  }
  return testing::AssertionFailure() << "commit " << commit << " never came: " << sub.errors();
}

Args operator+(Args first, const Args& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

std::vector<std::string> Lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

testing::AssertionResult Has(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) {
      return testing::AssertionFailure() << "no `" << part << "` in:\n" << text;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Says(ChildProcess& process, const std::string& text) {
  while (const std::optional<std::string> line = process.ReadErrorLine()) {
    if (Has(*line, {text})) return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "no new `" << text << "` in:\n" << process.errors();
}

Process ProgramTest::Start(Args args) const {
  args.insert(args.begin(), MIRRORBUS_PROGRAM);
  return std::make_unique<ChildProcess>(std::move(args), Args{"MIRRORBUS_BROKER=" + endpoint_});
}

Finished ProgramTest::Run(Args args, std::string_view input) const {
  const Process process = Start(std::move(args));
  process->Write(input);
  process->CloseInput();
  const int code = process->Wait().value_or(-1);
  return {code, process->output(), process->errors()};
}

void ProgramTest::ExpectExit(int code, Args args, const std::vector<std::string>& parts,
                             std::string_view input) const {
  SCOPED_TRACE(testing::PrintToString(args) + " < " + std::string(input.substr(0, 200)));
  const Finished finished = Run(std::move(args), input);
  EXPECT_EQ(finished.code, code) << finished.errors;
  EXPECT_TRUE(Has(finished.errors, parts));
  if (code != 0) {
    EXPECT_EQ(finished.output, "");
  }
}

std::string ProgramTest::Output(Args args, std::string_view input) const {
  SCOPED_TRACE(testing::PrintToString(args));
  const Finished finished = Run(std::move(args), input);
  EXPECT_EQ(finished.code, 0) << finished.errors;
  return finished.output;
}

void ProgramTest::StartBroker(Args flags) {
  flags.insert(flags.begin(), {"broker", "--listen", endpoint_});
  broker_ = Start(flags);
  ASSERT_TRUE(Says(*broker_, "listening on " + endpoint_));
}

Args ProgramTest::Pub(const Args& more) const {
  return Args{"pub", "t", "--schema", schema_} + more;
}

Entities ProgramTest::Dump(const std::string& key_field, const Args& more) const {
  Replay replay(key_field);
  for (const std::string& line : Lines(Output(Args{"dump", "t"} + more))) replay.Apply(line);
  return replay.entities();
}

}  // namespace mirrorbus::test
