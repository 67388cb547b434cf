// Writes a mirror's state as a backup, from which BackupReader gets every value bit for bit.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bindings/cli/backup/backup_format.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::cli {

class BackupWriter {
 public:
  // `write` gets each line, with its newline.
  explicit BackupWriter(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

  // Call it once, with a verified mirror of everything.
  void Write(std::string_view topic, const Mirror& mirror);

 private:
  void WriteRow(const detail::RowView& row, bool with_type);
  // Fills `entity_` with the fields that JSON gives exactly, and marks the others in `in_pieces_`.
  void ChooseForms(const detail::RowView& row);
  // Leaves out the fields that are marked. False if it has had to mark more.
  bool TryJson(const detail::RowView& row);
  void WritePieces(const std::string& field, detail::Bytes value);
  void WriteLine(std::string line);

  std::function<void(std::string_view)> write_;
  BackupChecksum checksum_;
  std::string entity_;
  std::vector<bool> in_pieces_;  // By field.
  JsonDocument document_;
  detail::Record read_back_;
};

}  // namespace mirrorbus::cli
