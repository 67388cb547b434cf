// The recent values of one entity's chosen fields.
#pragma once

#include <cstddef>
#include <vector>

#include "lib/motion/chosen_fields.h"
#include "lib/motion/timeline.h"

namespace mirrorbus::motion {

// The time of a sample whose own is unknown, or no longer matters.
inline constexpr Micros kLongAgo = -kLatestTime;

class Track {
 public:
  // Beyond this many, the oldest go early, and are counted.
  static constexpr size_t kMaxSamples = 4096;

  Micros last_time() const { return samples_.back().time; }
  bool gone() const { return samples_.back().gone; }

  // The entity comes into being, or into view, with nothing to slide from.
  void Appear(Micros time, FieldValues values);
  // Does nothing if the values are as they were. `timeline` has yet to end this commit.
  void Change(const ChosenFields& fields, Timeline& timeline, uint64_t commit, Micros time,
              FieldValues values);
  void Vanish(Micros time);
  // Drops samples that no moment from `horizon` on needs. Returns how many others had to go.
  size_t Prune(Micros horizon);

  // False if the entity did not exist then.
  bool Read(const ChosenFields& fields, const Timeline& timeline, Micros moment,
            Micros max_extrapolation, detail::Record& out) const;

 private:
  struct TrackSample {
    Micros start = 0;  // When the entity left the sample before. For a jump, the same as `time`.
    Micros time = 0;
    bool changed = false;    // It is not the entity's first.
    bool continues = false;  // It slid here, and had slid to the sample before with no pause.
    bool gone = false;
    FieldValues values;
  };

  Micros NotBeforeLast(Micros time) const;

  std::vector<TrackSample> samples_;  // In order of time.
};

}  // namespace mirrorbus::motion
