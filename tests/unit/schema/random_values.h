// Seeded values of every field type, and damage to their bytes.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "zoo_mirrorbus.h"

namespace mirrorbus::test {

// The values survive storage unchanged, so that == can check them: none is NaN, and quantised ones
// lie on their steps. Keyed vectors are sorted, as a FlatBuffer has them.
class RandomValues {
 public:
  // flatc's object API cannot tell empty from absent, so it needs values with nothing empty.
  explicit RandomValues(uint64_t seed, bool with_empties = true)
      : random_(seed), least_(with_empties ? 0 : 1) {}

  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  template <class T>
  T Make() {
    T value{};
    Fill(value);
    return value;
  }

  std::vector<uint8_t> Damaged(std::vector<uint8_t> bytes) {
    if (Between(0, 9) == 0) bytes.resize(random_() % bytes.size() + 1);
    for (int i = Between(1, 3); i > 0; --i) {
      uint8_t& byte = bytes[random_() % bytes.size()];
      byte = Between(0, 1) == 0 ? Make<uint8_t>() : byte ^ (1 << Between(0, 7));
    }
    return {bytes.begin(), bytes.end()};  // Exactly sized, so that a sanitizer sees overruns.
  }

 private:
  static constexpr int kMaxDepth = 3;

  void Fill(bool& value) { value = Between(0, 1) == 1; }
  template <codec::Scalar T>
  void Fill(T& value) {
    const uint64_t bits = random_();
    std::memcpy(&value, &bits, sizeof value);
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(value)) value = INFINITY;
    }
  }
  void Fill(std::string& text) {
    text.resize(Between(least_, Between(0, 9) == 0 ? 300 : 6));
    for (char& c : text) Fill(c);
  }
  template <class T>
  void Fill(std::vector<T>& values) {
    values.clear();
    for (int i = Between(least_, 2); i > 0; --i) values.push_back(Make<T>());
  }
  template <class T>
  void Fill(std::optional<T>& value) {
    if (Descend()) value = Make<T>();
  }
  template <class T>
  void Fill(Box<T>& value) {
    if (Descend()) value = Make<T>();
  }
  void Fill(zoo::mb::Gift& gift) {
    using zoo::mb::Gift;
    const int tag = Between(least_, Descend() ? 5 : 4);
    if (tag == 1) gift = Gift::Fromparts_Item(Make<parts::mb::Item>());
    if (tag == 2) gift = Gift::FromSpot(Make<parts::mb::Vec3>());
    if (tag == 3) gift = Gift::FromNote(Make<std::string>());
    if (tag == 4) gift = Gift::FromSpare(Make<parts::mb::Item>());
    if (tag == 5) gift = Gift::FromAnimal(Make<zoo::mb::Animal>());
  }
  template <class T>
  void Fill(T& value) {
    if constexpr (requires { typename codec::Layout<T>::Value; }) {
      ++depth_;
      codec::Layout<T>::Fields([&](auto field, auto member) {
        if (field.rule == codec::Rule::kRequired || Between(0, 3) != 0) Fill(value.*member);
      });
      --depth_;
      PutOnSteps(value);
    } else {
      codec::ForEachScalar(value, 0, [&](auto& scalar, size_t) { Fill(scalar); });
    }
  }

  bool Descend() { return depth_ < kMaxDepth && Between(0, depth_ * depth_) == 0; }

  template <class T>
  void OnSteps(T& value, int low, int high, double steps_per_unit) {
    codec::ForEachScalar(value, 0, [&]<class S>(S& scalar, size_t) {
      scalar = static_cast<S>(Between(low, high) / steps_per_unit);
    });
  }
  void PutOnSteps(parts::mb::Item&) {}
  static bool ByName(const zoo::mb::Animal& a, const zoo::mb::Animal& b) { return a.name < b.name; }
  void PutOnSteps(zoo::mb::Keeper& keeper) {
    OnSteps(keeper.height, 0, 250, 100);
    if (keeper.charges)
      std::stable_sort((*keeper.charges).begin(), (*keeper.charges).end(), ByName);
  }
  void PutOnSteps(zoo::mb::Animal& animal) {
    OnSteps(animal.rough, -20000, 20000, 20);
    OnSteps(animal.rough_pos, -20000, 20000, 20);
    OnSteps(animal.rough_mixed, -100, 100, 100);
    if (animal.young) {
      std::stable_sort(animal.young->begin(), animal.young->end(), ByName);
    }
    if (animal.rough_maybe) OnSteps(*animal.rough_maybe, 100, 10000000, 100);
    if (!animal.rough_path) return;
    for (parts::mb::Vec3& point : *animal.rough_path) OnSteps(point, -20, 20, 2);
  }

  std::mt19937_64 random_;
  int least_;
  int depth_ = 0;
};

template <class T>
std::vector<uint8_t> Nested(const T& table) {
  codec::Encoder out;
  codec::TableCodec<T>::Write(out, table);
  return {out.bytes().begin(), out.bytes().end()};
}

}  // namespace mirrorbus::test
