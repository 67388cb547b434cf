// `ls` and `rm`.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "bindings/cli/commands/commands.h"
#include "bindings/cli/io/console.h"
#include "bindings/cli/json/json.h"
#include "bindings/cli/lines/backup.h"
#include "schemas/status_macros.h"

namespace mirrorbus::cli {
namespace {

std::string AsJsonLines(const std::vector<TopicInfo>& topics) {
  const auto quote = [](std::string* out, const std::string& type) { *out += Quoted(type); };
  std::string text;
  for (const TopicInfo& topic : topics) {
    absl::StrAppend(&text, R"({"topic":)", Quoted(topic.name), R"(,"has_publisher":)",
                    topic.has_publisher ? "true" : "false", R"(,"commit":)", topic.commit,
                    R"(,"entities":)", topic.entities, R"(,"subscribers":)", topic.subscribers,
                    R"(,"types":[)", absl::StrJoin(topic.types, ",", quote), "]}\n");
  }
  return text;
}

// The built-in ones are many, and say only whether there are maps.
std::string TypesInBrief(std::vector<std::string> types) {
  const bool maps = std::ranges::any_of(types, IsMapType);
  std::erase_if(types, IsBuiltInType);
  if (maps) types.emplace_back("(maps)");
  return absl::StrJoin(types, ",");
}

std::string AsTable(const std::vector<TopicInfo>& topics) {
  if (topics.empty()) return "";
  size_t width = std::string_view("TOPIC").size();
  for (const TopicInfo& topic : topics) width = std::max(width, topic.name.size());
  std::string text = absl::StrFormat("%-*s  PUBLISHER      COMMIT  ENTITIES  SUBSCRIBERS  TYPES\n",
                                     width, "TOPIC");
  for (const TopicInfo& topic : topics) {
    absl::StrAppendFormat(&text, "%-*s  %-9s  %10d  %8d  %11d  %s\n", width, Printable(topic.name),
                          topic.has_publisher ? "yes" : "no", topic.commit, topic.entities,
                          topic.subscribers, Printable(TypesInBrief(topic.types)));
  }
  return text;
}

}  // namespace

absl::Status RunLs(const DirectoryArgs& args) {
  MB_ASSIGN_OR_RETURN(Bus bus, args.wiring.Open());
  MB_ASSIGN_OR_RETURN(Directory directory, bus.Watch(args.topic));
  MB_RETURN_IF_ERROR(directory.WaitListed(args.timeout.value_or(kDefaultTimeout)));
  if (const size_t count = directory.unreachable_brokers(); count != 0) {
    Note(absl::StrCat(
        "the list may lack topics: ", count,
        " of the cluster's brokers did not answer, and `mirrorbus stats` shows which"));
  }
  return Print(args.json ? AsJsonLines(directory.topics()) : AsTable(directory.topics()));
}

absl::Status RunRm(const DirectoryArgs& args) {
  MB_ASSIGN_OR_RETURN(Bus bus, args.wiring.Open());
  MB_RETURN_IF_ERROR(bus.RemoveTopic(args.topic, args.timeout.value_or(kDefaultTimeout)));
  return Print(args.json ? absl::StrCat(R"({"removed":)", Quoted(args.topic), "}\n") : "");
}

}  // namespace mirrorbus::cli
