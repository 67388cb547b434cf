#include "brokers/access/principal.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "mirrorbus/credential.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kMaxUserNameBytes = 128;  // A routing id, which may hold one, has at most 255.

// A token never makes its bearer a relay.
constexpr std::pair<const char*, std::vector<std::string> User::*> kClaimedRights[] = {
    {"publish", &User::publish},
    {"subscribe", &User::subscribe},
    {"write", &User::write},
    {"admin", &User::admin}};

absl::Status ReadClaimedRights(const nlohmann::json& rights, User& user) {
  const auto malformed = [] {
    return absl::UnauthenticatedError(
        R"(the token's "mirrorbus" claim is not of the form {"subscribe": ["doc/*"], "write": []})");
  };
  if (!rights.is_object()) return malformed();
  for (const auto& [name, member] : kClaimedRights) {
    const auto patterns = rights.find(name);
    if (patterns == rights.end()) continue;
    if (patterns->is_object()) return malformed();
    // A lone string counts as a list of one, and null as an empty one.
    for (const nlohmann::json& pattern : *patterns) {
      if (!pattern.is_string()) return malformed();
      (user.*member).push_back(pattern.get<std::string>());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckUserName(std::string_view name) {
  const auto control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  if (!name.empty() && name.size() <= kMaxUserNameBytes && std::ranges::none_of(name, control))
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("user \"", absl::Utf8SafeCEscape(Absl(name)),
                                                 "\": a name has 1 to ", kMaxUserNameBytes,
                                                 " bytes, and no control characters"));
}

absl::StatusOr<Principal> Principal::OfClaims(std::string_view json) {
  if (json.size() > kMaxTokenBytes)
    return absl::UnauthenticatedError("the token's claims are too long");
  const auto all = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  TokenClaims claims{.json = std::string(json)};
  // Some issuers give the number of a row.
  if (const auto subject = all.find("sub"); subject != all.end()) {
    if (subject->is_string()) claims.user.name = subject->get<std::string>();
    if (subject->is_number_integer()) claims.user.name = subject->dump();
  }
  if (!CheckUserName(claims.user.name).ok()) {
    return absl::UnauthenticatedError(
        absl::StrCat("the token's \"sub\" claim must name its user, in 1 to ", kMaxUserNameBytes,
                     " bytes with no control characters"));
  }
  if (const auto rights = all.find("mirrorbus"); rights != all.end())
    MB_RETURN_IF_ERROR(ReadClaimedRights(*rights, claims.user));
  Principal principal{claims.user.name};
  principal.claims = std::make_shared<const TokenClaims>(std::move(claims));
  return principal;
}

}  // namespace mirrorbus::broker
