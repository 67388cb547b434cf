// A rotation stored as its three smallest components. docs/reference/encoding.md has the rules.
//
// The arithmetic is not inline, so that an application's compiler flags cannot change the codes.
#pragma once

#include <array>
#include <cstdint>

#include "mirrorbus/detail/quantiser.h"

namespace mirrorbus::schema {

// In the order of the struct's members.
using QuaternionComponents = std::array<double, 4>;

// A byte that says which component is left out, and then three codes.
constexpr uint32_t QuaternionSize(const Quantiser& quantiser) { return 1 + 3 * quantiser.size(); }

// Normalises, and writes QuaternionSize bytes. They are zeros if all components are 0, or if any is
// not finite. What UnpackQuaternion reads from them packs to the same bytes, as floats or doubles.
void PackQuaternion(const Quantiser& quantiser, const QuaternionComponents& value, uint8_t* stored);
// Gives finite numbers for any bytes.
QuaternionComponents UnpackQuaternion(const Quantiser& quantiser, const uint8_t* stored);

}  // namespace mirrorbus::schema
