// The terminal, taken over for a full-screen game.
#pragma once

#include <string>
#include <vector>

namespace voxel {

// Only one may exist. It puts the terminal back when it is dropped, and on a signal that ends the
// process, unless the program handles that signal itself.
class Terminal {
 public:
  struct Size {
    int columns = 80;
    int rows = 24;
    bool operator==(const Size&) const = default;
  };

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  static Size CurrentSize();
  // The keys pressed since the last call, with the arrows as w, a, s and d, and a hang-up as q.
  std::string ReadKeys();
  // Writes the lines that changed.
  void Show(const std::vector<std::string>& lines);

 private:
  enum class Escape { kNone, kStarted, kInSequence };

  Escape escape_ = Escape::kNone;
  Size shown_size_;
  std::vector<std::string> shown_;
};

}  // namespace voxel
