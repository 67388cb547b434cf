#include "brokers/access/policy.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/transport/keys.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

constexpr size_t kGatewayNonceBytes = 16;

constexpr std::array kRightNames = {"publish", "subscribe", "write", "admin", "relay"};
constexpr std::array kRightPatterns = {&User::publish, &User::subscribe, &User::write, &User::admin,
                                       &User::relay};
constexpr std::array kOverseeingRights = {Right::kAdmin, Right::kPublish, Right::kRelay};

absl::Status UnknownUser() {
  return absl::PermissionDeniedError("the broker does not allow this key or user, or no longer");
}

std::string NamedUser(std::string_view name) {
  return absl::StrCat("user \"", absl::Utf8SafeCEscape(Absl(name)), "\"");
}

absl::Status CheckUser(const User& user) {
  MB_RETURN_IF_ERROR(CheckUserName(user.name));
  for (const std::string& key : user.keys) {
    MB_RETURN_IF_ERROR(transport::CheckKey(key, absl::StrCat("a key of ", NamedUser(user.name))));
  }
  return absl::OkStatus();
}

}  // namespace

std::string GatewayRoute(std::string_view user) {
  return absl::StrCat(Absl(kGatewayRoute), transport::RandomBytes(kGatewayNonceBytes), Absl(user));
}

bool MatchesPattern(std::string_view pattern, std::string_view topic) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == topic;
  if (!topic.starts_with(pattern.substr(0, star))) return false;
  topic.remove_prefix(star);
  // Between stars the earliest match is as good as any, so nothing is tried twice.
  for (;;) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return topic.ends_with(pattern);
    const size_t found = topic.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    topic.remove_prefix(found + star);
  }
}

absl::StatusOr<Policy> Policy::Make(const Access& access) {
  Policy policy;
  MB_ASSIGN_OR_RETURN(policy.tokens_, TokenVerifier::Make(access.jwt));
  policy.keyed_ = !access.secret_key.empty();
  if (policy.keyed_) {
    MB_RETURN_IF_ERROR(transport::CheckKey(access.secret_key, "the broker's secret key"));
    MB_ASSIGN_OR_RETURN(policy.own_key_, transport::PublicKeyOf(access.secret_key));
  } else if (!access.users.empty()) {
    return absl::InvalidArgumentError(
        "a broker with users needs a secret key of its own, to tell them apart");
  }
  for (const User& user : access.users) {
    MB_RETURN_IF_ERROR(CheckUser(user));
    if (!policy.users_.try_emplace(user.name, user).second)
      return absl::InvalidArgumentError(absl::StrCat(NamedUser(user.name), " is named twice"));
    for (const std::string& key : user.keys) {
      const std::string& holder = policy.names_by_key_.try_emplace(key, user.name).first->second;
      if (holder == user.name) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(NamedUser(holder), " and ", NamedUser(user.name), " have the same key"));
    }
  }
  return policy;
}

std::optional<std::string> Policy::Identify(std::string_view key, std::string_view route) const {
  if (open()) return "";
  if (!keyed_) return std::nullopt;  // With no key, a route could be anyone's choice.
  if (!key.empty()) {
    const auto found = names_by_key_.find(key);
    if (found != names_by_key_.end()) return found->second;
    return key == own_key_ ? std::optional<std::string>("") : std::nullopt;
  }
  if (!route.starts_with(kGatewayRoute)) return "";
  route.remove_prefix(std::min(route.size(), kGatewayRoute.size() + kGatewayNonceBytes));
  return users_.contains(route) ? std::optional(std::string(route)) : std::nullopt;
}

absl::StatusOr<Login> Policy::LogIn(std::string_view key, std::string_view route,
                                    std::string_view token, int64_t wall_micros) const {
  std::optional<std::string> user = Identify(key, route);
  // The gateway has judged that token, which is one of the configuration's.
  const bool vouched = user && key.empty() && route.starts_with(kGatewayRoute);
  if (tokens_.enabled() && !token.empty() && !vouched) return tokens_.Verify(token, wall_micros);
  if (user) return Login{{*std::move(user)}};
  return tokens_.enabled() ? absl::UnauthenticatedError("this broker needs a token")
                           : UnknownUser();
}

absl::Status Policy::Recheck(const Login& login, std::string_view key,
                             std::string_view route) const {
  if (login.key) return tokens_.Recheck(login);
  return Identify(key, route) == login.principal.user ? absl::OkStatus() : UnknownUser();
}

absl::StatusOr<Principal> Policy::Relayed(std::string_view user, std::string_view claims) const {
  MB_RETURN_IF_ERROR(CheckUserName(user));
  if (claims.empty()) return Principal{std::string(user)};
  if (keyed_ && !tokens_.enabled()) {
    return absl::PermissionDeniedError(
        "a relay took the token, but the broker above it takes none: give that a JWT key too");
  }
  return Principal::OfClaims(claims);
}

const std::vector<std::string>& Policy::Patterns(const Principal& who, Right right) const {
  static const auto& everything = *new std::vector<std::string>{"*"};
  static const auto& nothing = *new std::vector<std::string>;
  const auto patterns = kRightPatterns[static_cast<int>(right)];
  if (who.claims) return who.claims->user.*patterns;
  if (who.user.empty() || open()) return everything;
  const auto found = users_.find(who.user);
  return found == users_.end() ? nothing : found->second.*patterns;
}

bool Policy::Allows(const Principal& who, Right right, std::string_view topic) const {
  return std::ranges::any_of(Patterns(who, right), [topic](const std::string& pattern) {
    return MatchesPattern(pattern, topic);
  });
}

bool Policy::AllowsUnder(const Principal& who, Right right, std::string_view prefix) const {
  return std::ranges::any_of(Patterns(who, right), [prefix](const std::string& pattern) {
    return pattern.ends_with('*') && MatchesPattern(pattern, prefix);
  });
}

bool Policy::Oversees(const Principal& who, std::string_view topic) const {
  return std::ranges::any_of(kOverseeingRights,
                             [&](Right right) { return Allows(who, right, topic); });
}

bool Policy::OverseesAll(const Principal& who) const {
  return std::ranges::any_of(kOverseeingRights,
                             [&](Right right) { return AllowsUnder(who, right, ""); });
}

absl::Status Policy::Check(const Principal& who, Right right, std::string_view topic) const {
  if (Allows(who, right, topic)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat(NamedUser(who.user), " has no ", kRightNames[static_cast<int>(right)],
                   " right on topic \"", absl::Utf8SafeCEscape(Absl(topic)), "\""));
}

std::vector<std::string> Policy::keys() const {
  std::vector<std::string> keys;
  keys.reserve(names_by_key_.size() + 1);
  if (keyed_) keys.push_back(own_key_);
  for (const auto& [key, name] : names_by_key_) keys.push_back(key);
  return keys;
}

}  // namespace mirrorbus::broker
