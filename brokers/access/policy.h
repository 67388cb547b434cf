// Who sent a message, and what that user may do. It has no socket, thread or clock.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

enum class Right { kPublish, kSubscribe, kWrite, kAdmin, kRelay };

// A gateway in the broker's process speaks for a user through a socket whose routing id has this
// prefix, 16 random bytes and the user's name.
inline constexpr std::string_view kGatewayRoute = "gateway:";
std::string GatewayRoute(std::string_view user);

absl::Status CheckUserName(std::string_view name);

// In a pattern `*` stands for any run of characters, `/` included.
bool MatchesPattern(std::string_view pattern, std::string_view topic);

// Users are known by name. The empty name has every right: it is the broker's own process,
// a broker with the same key or, if the broker has no key, anyone.
class Policy {
 public:
  // Refuses bad names and keys, one key for two users, and users on a broker with no secret key,
  // which could not tell them apart.
  static absl::StatusOr<Policy> Make(const Access& access);
  Policy() = default;  // For a broker with no key.

  // From Message::key and Message::route. Nothing for a sender that is not, or no longer, a user.
  std::optional<std::string> Identify(std::string_view key, std::string_view route) const;

  // No right implies another.
  bool Allows(std::string_view user, Right right, std::string_view topic) const;
  // On every topic that starts with `prefix`.
  bool AllowsUnder(std::string_view user, Right right, std::string_view prefix) const;
  // Any right at all, which lets a user see the topic listed.
  bool AllowsAny(std::string_view user, std::string_view topic) const;
  // PermissionDenied in words for the client, unless Allows.
  absl::Status Check(std::string_view user, Right right, std::string_view topic) const;

  // For transport::Security::allowed_keys.
  std::vector<std::string> keys() const;

 private:
  const std::vector<std::string>& Patterns(std::string_view user, Right right) const;

  bool keyed_ = false;
  std::string own_key_;
  std::map<std::string, User, std::less<>> users_;
  std::map<std::string, std::string, std::less<>> names_by_key_;
};

}  // namespace mirrorbus::broker
