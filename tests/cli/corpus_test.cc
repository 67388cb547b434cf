// Public files that live outside the repository. Without them these tests are skipped.
#include <csignal>
#include <filesystem>
#include <regex>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "bindings/cli/json/entity_json.h"
#include "lib/dynamic/dynamic.h"
#include "schemas/generator/parse/parse_schema.h"
#include "schemas/status_macros.h"
#include "tests/cli/program.h"

// Stands for a generated type, whose schema is read at run time.
struct LoadedType {
  static inline mirrorbus::schema::TypePtr type;
};
template <>
struct mirrorbus::Traits<LoadedType> {
  static detail::Bytes Descriptor() { return LoadedType::type->descriptor; }
};

namespace mirrorbus::test {
namespace {

using nlohmann::json;

std::string Corpus(const std::string& name) { return MIRRORBUS_CORPUS "/" + name; }

std::string ReadSample(const std::string& name) {
  // One file gives the union `j` no type, and then flatc cannot print it.
  return std::regex_replace(ReadFile(Corpus("flatbuffers/" + name)), std::regex(R"("j":)"),
                            R"("j_type": "TableB", "j":)");
}

class CorpusTest : public ProgramTest {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(Corpus("."))) GTEST_SKIP() << "no corpus at " << Corpus("");
  }

  // Replays the tracked pedestrians, and returns how many of their commits `sub` verified.
  size_t ReplayCrowd(const Args& pub_wiring, Args sub_args) {
    const std::vector<std::string> lines = Lines(ReadFile(Corpus("crowd/students003.jsonl")));
    schema_ = Corpus("crowd/walker.fbs");
    sub_args.insert(sub_args.begin(), {"sub", "t", "--stats"});
    const Process sub = Start(sub_args);
    const Process pub = Start(Pub(pub_wiring));

    // The rest waits until the subscriber has joined.
    auto line = lines.begin();
    for (bool committed = false; !committed; ++line) {
      pub->Write(*line + "\n");
      committed = Has(*line, {"commit"});
    }
    Replay seen("id");
    EXPECT_TRUE(seen.Follow(*sub, 1));
    for (; line != lines.end(); ++line) pub->Write(*line + "\n");
    pub->CloseInput();
    EXPECT_TRUE(seen.Follow(*sub, kCrowdCommits));
    sub->Signal(SIGTERM);
    EXPECT_EQ(sub->Wait(), 0);
    EXPECT_EQ(json::parse(Lines(sub->errors()).back())["divergences"], 0);

    Replay expected("id");
    Replay actual("id");
    size_t verified = 0;
    uint64_t commit = 0;
    line = lines.begin();
    for (const std::string& text : Lines(sub->output())) {
      const json printed = actual.Apply(text);
      if (!printed.value("verified", false)) continue;
      while (commit < printed["commit"] && line != lines.end()) {
        commit += expected.Apply(*line++).count("commit");
      }
      // Three decimals survive a float, so the shortest form is the file's own number.
      EXPECT_EQ(actual.entities(), expected.entities()) << "at commit " << commit;
      ++verified;
    }
    EXPECT_EQ(commit, kCrowdCommits);
    return verified;
  }

  // flatc's strict JSON for a text in its relaxed form.
  json Strict(const std::string& schema, const std::string& text) const {
    const auto flatc = [&](Args args) {
      args.insert(args.begin(), {FLATC_PROGRAM, "-o", folder_.Path("flatc"), "-I", includes_});
      ChildProcess process(args);
      if (process.Wait() != 0) throw std::runtime_error(process.output() + process.errors());
    };
    std::filesystem::remove_all(folder_.Path("flatc"));
    flatc({"--binary", schema, folder_.Write("value.json", text)});
    const std::string binary = std::filesystem::directory_iterator(folder_.Path("flatc"))->path();
    flatc({"--json", "--strict-json", "--raw-binary", schema, "--", binary});
    // Even so, flatc leaves these bare.
    static const std::regex kNotFinite(R"(\s(-?inf|nan)\b)");
    return json::parse(
        std::regex_replace(ReadFile(folder_.Path("flatc/value.json")), kNotFinite, "\"$1\""));
  }

  // The entity as `dump` prints it after `pub`.
  json Publish(const std::string& schema, const json& entity) {
    schema_ = schema;
    ExpectExit(0, Pub({"-I", includes_}), {}, json({{"put", entity}}).dump());
    const Entities entities = Dump();
    EXPECT_EQ(entities.size(), 1);
    return entities.empty() ? json() : entities.begin()->second;
  }

  static constexpr uint64_t kCrowdCommits = 541;
  std::string includes_ = Corpus("flatbuffers/include_test");
};

TEST_F(CorpusTest, CrowdIsVerifiedOnlyWhenRightInTheDirectWiring) {
  EXPECT_GT(ReplayCrowd({"--bind", endpoint_, "--rate", "500"}, {"--connect", endpoint_}), 400);
}

TEST_F(CorpusTest, CrowdIsVerifiedOnlyWhenRightThroughTheBroker) {
  StartBroker();
  EXPECT_GT(ReplayCrowd({"--rate", "500"}, {}), 400);
}

// `actual` may have more, since flatc leaves out defaults. It also writes floats to six decimals.
void ExpectHolds(const json& actual, const json& expected, const std::string& path = "") {
  if (expected.is_number_float() && actual.is_number()) {
    const double want = expected;
    EXPECT_NEAR(actual.get<double>(), want, std::abs(want) * 1e-7) << path;
  } else if (expected.is_object() && actual.is_object()) {
    for (const auto& [name, value] : expected.items()) {
      ExpectHolds(actual.value(name, json("missing")), value, absl::StrCat(path, ".", name));
    }
  } else if (expected.is_array() && actual.is_array() && actual.size() == expected.size()) {
    for (size_t i = 0; i < expected.size(); ++i) ExpectHolds(actual[i], expected[i], path + "[]");
  } else {
    EXPECT_EQ(actual, expected) << path;
  }
}

TEST_F(CorpusTest, EveryJsonFileComesThroughIntact) {
  const std::vector<std::pair<std::string, std::string>> files = {
      {"monster_test.fbs", "monsterdata_test.json"},
      {"monster_test.fbs", "unicode_test.json"},
      {"monster_extra.fbs", "monsterdata_extra.json"},
      {"optional_scalars.fbs", "optional_scalars.json"},
      {"optional_scalars.fbs", "optional_scalars_defaults.json"},
      {"arrays_test.fbs", "arrays_test.golden"},
      {"evolution_test/evolution_v1.fbs", "evolution_test/evolution_v1.json"},
      {"evolution_test/evolution_v2.fbs", "evolution_test/evolution_v2.json"},
  };
  StartBroker();
  for (const auto& [schema_name, file_name] : files) {
    SCOPED_TRACE(file_name);
    const std::string schema = Corpus("flatbuffers/" + schema_name);
    const json strict = Strict(schema, ReadSample(file_name));
    ASSERT_FALSE(strict.empty());
    const json dumped = Publish(schema, strict);
    ExpectHolds(dumped, strict);
    EXPECT_EQ(Publish(schema, dumped), dumped);
    // flatc reads our form too. It needs each union's type before its value.
    const auto line = nlohmann::ordered_json::parse(Lines(Run({"dump", "t"}).output).at(0));
    ExpectHolds(Strict(schema, line.at("put").dump()), strict);
  }
}

// flatc 2.0.8 prints no JSON for a schema with these, but the file is strict as it is.
TEST_F(CorpusTest, VectorsOfUnionsComeThroughIntact) {
  StartBroker();
  const json movie = json::parse(ReadSample("union_vector/union_vector.json"));
  EXPECT_EQ(Publish(Corpus("flatbuffers/union_vector/union_vector.fbs"), movie), movie);
}

// The topic's one entity, as a program built with this schema sees it.
absl::StatusOr<json> ReadAs(const std::string& schema, const std::string& broker) {
  const schema::TypePtr type = LoadedType::type = schema::ParseSchema(schema).value().types[0];
  Bus bus = Bus::ViaBroker(broker).value();
  Mirror mirror = bus.Subscribe<LoadedType>("t").value();
  MB_RETURN_IF_ERROR(mirror.WaitVerified(kPatience));
  const detail::RowView row = dynamic::Collections(mirror).at(0)->From(0);
  std::string text;
  cli::WriteEntity(
      *type, [&](size_t field) { return row.Stored(field); }, text);
  return json::parse(text);
}

TEST_F(CorpusTest, EvolutionIsRefusedForOneFieldAndOtherwiseWorksBothWays) {
  const auto edited = [&](const std::string& name, const std::string& version, const char* type) {
    std::string text = ReadFile(Corpus("flatbuffers/evolution_test/evolution_" + version + ".fbs"));
    text = std::regex_replace(text, std::regex(R"(Evolution\.V\d)"), "Evolution");
    return folder_.Write(name, std::regex_replace(text, std::regex("i:uint"), type));
  };
  const std::string v1 = edited("v1.fbs", "v1", "i:int");
  const std::string v2 = edited("v2.fbs", "v2", "i:uint");
  const std::string aligned = edited("aligned.fbs", "v2", "i:int");
  const Finished refusal = Run({"check", v1, v2});
  EXPECT_EQ(refusal.code, 1);
  EXPECT_TRUE(Has(refusal.errors, {"Evolution.Root.i", "i:int", "i:uint"}));
  EXPECT_EQ(refusal.errors.find("differs"), refusal.errors.rfind("differs")) << refusal.errors;
  ExpectExit(0, {"check", v1, aligned}, {});
  ExpectExit(0, {"check", aligned, v1}, {});

  StartBroker();
  const auto publish = [&](const std::string& schema, const std::string& version) {
    return Publish(schema,
                   Strict(schema, ReadSample("evolution_test/evolution_" + version + ".json")));
  };
  const json old_entity = publish(v1, "v1");
  const std::string refused(ReadAs(v2, endpoint_).status().message());
  EXPECT_TRUE(Has(refused, {"Evolution.Root.i", "i:int", "i:uint"}));
  const json as_new = ReadAs(aligned, endpoint_).value();
  for (const char* name : {"b", "c_type", "c", "d", "e", "g", "h", "i"}) {
    EXPECT_EQ(as_new.at(name), old_entity.at(name)) << name;
  }
  EXPECT_EQ(as_new.at("ff"), old_entity.at("f"));
  EXPECT_EQ(as_new.at("l"), 56);

  const json new_entity = publish(aligned, "v2");
  const json as_old = ReadAs(v1, endpoint_).value();
  for (const char* name : {"b", "g", "h", "i"})
    EXPECT_EQ(as_old.at(name), new_entity.at(name)) << name;
  EXPECT_EQ(as_old.at("f"), new_entity.at("ff"));
  EXPECT_EQ(as_old.at("e"), json::parse(R"({"a":3.1452,"b":435})"));
  EXPECT_EQ(as_old.at("a"), 0);
  EXPECT_EQ(as_old.at("d"), 3);  // It has no name for a Bishop.
}

}  // namespace
}  // namespace mirrorbus::test
