// Writes a mirror's state, changes and events as the lines that `pub` reads.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mirrorbus/mirror.h"

namespace mirrorbus::cli {

// A commit line without its closing brace, so that more members can follow.
std::string OpenCommitLine(const CommitInfo& commit, bool verified);
// What lines call an entity of a type with no key.
void AppendId(EntityId id, std::string& out);

class LinePrinter {
 public:
  // `write` gets each line, with its newline.
  LinePrinter(const Mirror& mirror, std::function<void(std::string_view)> write)
      : mirror_(mirror), write_(std::move(write)) {}

  // All that the mirror holds, and its commit.
  void PrintState();
  // Call these from the mirror's callbacks.
  void PrintChange(const detail::RowChange& change);
  void PrintEvent(const detail::RowView& row, const EventInfo& info);
  void PrintCommit(const CommitInfo& commit, bool verified);

 private:
  using TypeAndKey = std::pair<std::string, std::vector<uint8_t>>;

  std::vector<const detail::Rows*> Printed() const;
  void PrintPut(const detail::RowView& row, bool with_cell);
  void PrintRemove(const detail::RowView& row);
  void PrintSurvivors();
  void EndLine(const schema::EntityType& type);

  const Mirror& mirror_;
  std::function<void(std::string_view)> write_;
  std::string line_;
  // Keys that this frame removed and has not put since.
  std::set<TypeAndKey> removed_;
  // The one type met so far; empty until the first line.
  std::string only_type_;
  bool several_types_ = false;
  uint64_t events_missed_ = 0;  // As of the last commit line.
};

}  // namespace mirrorbus::cli
