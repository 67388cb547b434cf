// What a client sends for an input or a mutation. Other languages check themselves against the
// same file.
#include <gtest/gtest.h>

#include <fstream>

#include "absl/strings/escaping.h"
#include "bindings/cli/json/entity_json.h"
#include "lib/writes/input_codec.h"
#include "mirrorbus/detail/codec.h"
#include "schemas/generator/parse/parse_schema.h"

namespace mirrorbus::conformance {
namespace {

TEST(Arguments, AreEncodedAsRecorded) {
  const schema::TypePtr type =
      schema::ParseSchema(CONFORMANCE_FOLDER "/scripts/arguments.fbs").value().types[0];
  client::InputCodec codec(type);
  std::ifstream file(CONFORMANCE_FOLDER "/arguments.jsonl");
  size_t lines = 0;
  for (std::string text; std::getline(file, text); ++lines) {
    cli::JsonDocument document;
    const cli::Json line = document.Parse(text).value();
    detail::Record record;
    ASSERT_EQ(cli::ReadEntity(*type, line.Find("value").value(), cli::FieldsGiven::kAll, record),
              absl::OkStatus());
    const detail::Bytes fields = codec.Encode(record, SIZE_MAX).value();
    EXPECT_EQ(absl::BytesToHexString(std::string(codec::TextOf(fields))),
              line.Find("fields").value().text())
        << "line " << lines + 1;
    EXPECT_TRUE(codec.Decode(fields).Exists()) << codec.fault();
    EXPECT_EQ(codec.sender(), nullptr) << "a type lacks nothing of its own";
  }
  EXPECT_GT(lines, 1U);
}

}  // namespace
}  // namespace mirrorbus::conformance
