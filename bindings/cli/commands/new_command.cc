// `new`: a schema, or a project around one.
#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/commands/new_schema.h"
#include "bindings/cli/io/console.h"
#include "schemas/generator/cpp/cpp_names.h"

namespace mirrorbus::cli {
namespace {

constexpr char kCMakeLists[] = R"(cmake_minimum_required(VERSION 3.22)
project(@STEM@ LANGUAGES CXX)

find_package(mirrorbus REQUIRED)

foreach(program publisher subscriber)
  add_executable(${program} ${program}.cc)
  target_link_libraries(${program} PRIVATE mirrorbus::mirrorbus)
  mirrorbus_generate(${program} SCHEMAS @STEM@.fbs)
endforeach()
)";

constexpr char kReadme[] = R"(# @STEM@

```sh
cmake -S . -B build && cmake --build build
build/publisher &
build/subscriber
mirrorbus dump @STEM@ --connect tcp://127.0.0.1:7401
```

If CMake does not find mirrorbus, add `-DCMAKE_PREFIX_PATH=` and the prefix it is installed in.
Both programs take another endpoint as their argument. To go through `mirrorbus broker`, use
`Bus::ViaBroker` in place of `Bus::Bind` and `Bus::Connect`.
)";

constexpr char kPublisher[] =
    R"(// Publishes one entity, with ten commits a second, until it is stopped.
#include <chrono>
#include <iostream>
#include <thread>

#include "@STEM@_mirrorbus.h"
#include "mirrorbus/bus.h"

static absl::Status Run(const char* endpoint) {
  auto bus = mirrorbus::Bus::Bind(endpoint);
  if (!bus.ok()) return bus.status();
  auto topic = bus->Publish<@TYPE@>("@STEM@");
  if (!topic.ok()) return topic.status();

  auto& entities = topic->Collection<@TYPE@>();
  const auto id = entities.Put({@FIRST@});
  if (!id.ok()) return id.status();
  for (int tick = 1;; ++tick) {
    @EDIT@
    if (absl::Status status = topic->Commit(tick); !status.ok()) return status;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

int main(int argc, char** argv) {
  std::cerr << Run(argc > 1 ? argv[1] : "tcp://127.0.0.1:7401") << '\n';
  return 1;
}
)";

constexpr char kSubscriber[] = R"(// Mirrors the publisher, and prints what changes in ten commits.
#include <chrono>
#include <iostream>

#include "@STEM@_mirrorbus.h"
#include "mirrorbus/bus.h"

static absl::Status Run(const char* endpoint) {
  auto bus = mirrorbus::Bus::Connect(endpoint);
  if (!bus.ok()) return bus.status();
  auto mirror = bus->Subscribe<@TYPE@>("@STEM@");
  if (!mirror.ok()) return mirror.status();

  auto& entities = mirror->Collection<@TYPE@>();
  entities.OnChange([](const auto& change) {
    const auto entity = change.entity();
    const bool removed = change.kind() == mirrorbus::ChangeKind::kRemoved;
    std::cout << (removed ? "removed " : "put ") << entity.Id().slot@SHOW@ << '\n';
  });
  for (int i = 0; i < 10; ++i) {
    // The callback runs in here. A program with a loop of its own calls bus->Poll() instead.
    const auto next = mirror->last_commit().number + 1;
    absl::Status status = mirror->WaitVerified(next, std::chrono::seconds(10));
    if (!status.ok()) return status;
    std::cout << "commit " << mirror->last_commit().number << " verified, entities: " << entities.size()
              << std::endl;
  }
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : "tcp://127.0.0.1:7401");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
)";

using Texts = std::map<std::string, std::string>;

// The programs use the schema's own fields, where it has suitable ones.
Texts Blanks(const NewSchema& schema) {
  const schema::cpp::Names names(
      schema.name_space.empty() ? schema.table : schema.name_space + "." + schema.table);
  Texts blanks = {
      {"@STEM@", absl::AsciiStrToLower(schema.table)},
      {"@TYPE@", names.tag_space.empty() ? names.tag : names.tag_space + "::" + names.tag},
      {"@FIRST@", ""},
      {"@EDIT@", "// Change it here, through entities.Edit(*id)."},
      {"@SHOW@", ""}};
  const auto show = [&](const NewField& field, const char* promote) {
    absl::StrAppend(&blanks["@SHOW@"], "\n              << \" ", field.name, "=\" << ", promote,
                    "entity.", schema::cpp::Escape(field.name), "()");
  };
  const auto key = std::ranges::find_if(
      schema.fields, [](const NewField& field) { return field.key && field.type == "string"; });
  if (key != schema.fields.end()) {
    blanks["@FIRST@"] = absl::StrCat(".", schema::cpp::Escape(key->name), " = \"first\"");
    show(*key, "");
  }
  const auto number = std::ranges::find_if(schema.fields, [](const NewField& field) {
    return !field.key && IsNumberType(field.type) && field.default_value != "null";
  });
  if (number != schema.fields.end()) {
    blanks["@EDIT@"] = absl::StrCat("entities.Edit(*id).set_", number->name,
                                    "(tick % 100);  // Only this field travels.");
    show(*number, "+");  // A byte would print as a character.
  }
  return blanks;
}

absl::Status WriteProject(const NewSchema& schema, const std::filesystem::path& folder) {
  const Texts blanks = Blanks(schema);
  const Texts files = {{blanks.at("@STEM@") + ".fbs", schema.text},
                       {"CMakeLists.txt", absl::StrReplaceAll(kCMakeLists, blanks)},
                       {"README.md", absl::StrReplaceAll(kReadme, blanks)},
                       {"publisher.cc", absl::StrReplaceAll(kPublisher, blanks)},
                       {"subscriber.cc", absl::StrReplaceAll(kSubscriber, blanks)}};
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make " + folder.string());
  for (const auto& [name, text] : files) {
    if (std::filesystem::exists(std::filesystem::symlink_status(folder / name, error))) {
      return absl::AlreadyExistsError((folder / name).string() + " exists; nothing was written");
    }
  }
  for (const auto& [name, text] : files) {
    std::ofstream file(folder / name, std::ios::binary);
    if (!(file << text << std::flush)) {
      return absl::ErrnoToStatus(errno, "cannot write " + (folder / name).string());
    }
  }
  Note("wrote a project; " + (folder / "README.md").string() + " says how to run it");
  return absl::OkStatus();
}

}  // namespace

int RunNew(const NewArgs& args) {
  const absl::StatusOr<NewSchema> schema = MakeSchema(args.type, args.fields);
  if (!schema.ok()) return ExitCode(schema.status(), kBadUsage);
  return ExitCode(args.project ? WriteProject(*schema, *args.project) : Print(schema->text));
}

}  // namespace mirrorbus::cli
