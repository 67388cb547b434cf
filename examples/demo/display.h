// The demo's table: redrawn in place on a terminal, and appended as plain lines anywhere else.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace demo {

enum class Health { kIdle, kGood, kRecovering, kDown };

struct Row {
  std::string name;
  std::string state;
  Health health = Health::kIdle;
  std::optional<uint64_t> pid;
  std::optional<uint64_t> entities;
  std::optional<uint64_t> commit;
  std::optional<uint64_t> bytes_per_second;
};

class Display {
 public:
  Display();

  // Adds a line to the story above the table.
  void Tell(double seconds, const std::string& event);
  // Off a terminal it prints once a second, whenever a state changes, and when `last` is set.
  void Draw(double seconds, const std::vector<Row>& rows, bool last);

 private:
  std::string Eraser();

  bool terminal_;
  bool colour_;
  size_t lines_drawn_ = 0;
  double printed_at_ = 0;
  std::string printed_states_;
};

// 12345 as "12,345".
std::string WithCommas(uint64_t number);

}  // namespace demo
