#include "tests/fuzz/zoo.h"

#include <string>

#include "lib/values/flatbuffer.h"
#include "schemas/generator/parse/parse_schema.h"
#include "tests/fuzz/target.h"

namespace mirrorbus::fuzz {

const std::vector<schema::TypePtr>& ZooTypes() {
  static const std::vector<schema::TypePtr> types =
      schema::ParseSchema(MIRRORBUS_TESTS "/unit/schema/fbs/zoo.fbs", {},
                          {"zoo.Animal", "parts.Item"})
          .value()
          .types;
  return types;
}

const std::vector<std::string_view>& ZooCommits() {
  static const std::vector<std::string_view> commits = {
      R"({"type":"Animal","put":{"name":"ant","awake":false,"i8":-5,"u16":7,"i64":-9000000000,)"
      R"("u64":18446744073709551614,"f32":1.5e-3,"f64":"nan","mood":"Sad","powers":"Fly Dig",)"
      R"("maybe_int":0,"maybe_mood":"Calm","pos":{"x":1,"y":-0.0,"z":3},"title":"\u00e9\n\ud83d\ude00",)"
      R"("bytes":[1,2,255],"flags":[true,false],"reals":[0.1,"-inf"],"moods":["Glad",-1]}})"
      "\n"
      R"({"type":"Item","id":"first","cell":1,"put":{"label":"a label too long for its row","weight":2}})"
      "\n",
      R"({"type":"zoo.Animal","cell":2,"put":{"name":"bee","words":["a",""],"item":{"count":1},)"
      R"("items":[{"label":"x"},{}],"gift_type":"Spot","gift":{"x":1,"y":2,"z":3},)"
      R"("gifts_type":["Note","Animal"],"gifts":["hello",{"name":"fly"}],)"
      R"("mate":{"name":"wasp","keepers":[{"badge":"7","charges":[{"name":"grub"}],"height":1.8}]}}})"
      "\n"
      R"({"type":"Animal","patch":{"name":"ant","u8":1,"title":null,"bytes":[1,3,255,4]}})"
      "\n",
      R"({"type":"Animal","cell":1,"patch":{"name":"bee","rough":1.05,"rough_maybe":2,)"
      R"("rough_pos":{"x":1,"y":2,"z":3},"rough_mixed":{"near":0.5,"far":[0,-1]},)"
      R"("rough_path":[{"x":1,"y":2,"z":3}],"pads":[{"flag":true,"wide":1,"mood":"Calm"}],)"
      R"("grid":{"cells":[1,2,3],"corners":[{"x":0,"y":0,"z":0},{"x":1,"y":1,"z":1}],)"
      R"("inner":{"flag":false,"wide":2,"mood":0},"moods":["Sad","Glad"]}}})"
      "\n"
      R"({"type":"Item","id":"first","patch":{"count":3}})"
      "\n",
      R"({"type":"Animal","remove":"ant"})"
      "\n"
      R"({"type":"Item","remove":"first"})"
      "\n"
      R"({"type":"Animal","put":{"name":"cat","title":{"$bytes":[255,0]}}})"
      "\n"
      R"({"commit":true,"tick":4,"time":1.5})"
      "\n"};
  return commits;
}

void Examine(const schema::EntityType& type, cli::StoredFields stored) {
  std::string json;
  cli::WriteEntity(type, stored, json);
  Promise(json.find('\n') == std::string::npos, "an entity prints on one line");

  std::vector<uint8_t> nested;
  schema::NestedWriter writer(nested);
  for (size_t field = 0; field < type.fields.size(); ++field) {
    if (const schema::MaybeBytes value = stored(field))
      writer.AppendField(type.fields[field].id, *value);
  }
  const absl::StatusOr<std::vector<uint8_t>> buffer = values::NestedToFlatBuffer(type, 0, nested);
  if (buffer.ok()) values::FlatBufferToNested(type, 0, *buffer).IgnoreError();
}

}  // namespace mirrorbus::fuzz
