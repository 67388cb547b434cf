// Stands in for getaddrinfo in the whole program, ZeroMQ included, so that no query leaves it.
// A name that has not been set is not found.
#pragma once

#include <string>
#include <vector>

namespace mirrorbus::test {

// Numeric addresses, with no brackets. It also ends the look-ups that hang.
void SetAddresses(const std::string& name, std::vector<std::string> addresses);
// Look-ups of the name do not return until it is given addresses.
void HangLookups(const std::string& name);
// Look-ups of the name fail, as when no name server answers.
void FailLookups(const std::string& name);
// How many have begun.
int LookupsOf(const std::string& name);

}  // namespace mirrorbus::test
