// Who sent a message, and what that user may do. It has no socket, thread or clock.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "brokers/access/token_verifier.h"
#include "mirrorbus/broker.h"

namespace mirrorbus::broker {

enum class Right { kPublish, kSubscribe, kWrite, kAdmin, kRelay };

// A gateway in the broker's process speaks for a user through a socket whose routing id has this
// prefix, 16 random bytes and the user's name.
inline constexpr std::string_view kGatewayRoute = "gateway:";
std::string GatewayRoute(std::string_view user);

// In a pattern `*` stands for any run of characters, `/` included.
bool MatchesPattern(std::string_view pattern, std::string_view topic);

// A user is one of the configuration's, or the bearer of a signed token. The empty name has every
// right: it is the broker's own process, a broker with the same key or, if the broker has no key of
// either kind, anyone.
class Policy {
 public:
  // Refuses bad names and keys, one key for two users, and users on a broker with no secret key,
  // which could not tell them apart.
  static absl::StatusOr<Policy> Make(const Access& access);
  Policy() = default;  // For a broker with no key.

  // From Message::key and Message::route. Nothing for a sender that these do not show to be a user.
  std::optional<std::string> Identify(std::string_view key, std::string_view route) const;
  // From those and a Hello's token, which counts before a key. `wall_micros` counts from 1970.
  absl::StatusOr<Login> LogIn(std::string_view key, std::string_view route, std::string_view token,
                              int64_t wall_micros) const;
  // Whether a login that an earlier policy accepted still holds, leaving its expiry aside.
  absl::Status Recheck(const Login& login, std::string_view key, std::string_view route) const;
  // The client that a relay speaks for, from the `user` and `claims` of its request.
  absl::StatusOr<Principal> Relayed(std::string_view user, std::string_view claims) const;
  const TokenVerifier& tokens() const { return tokens_; }

  // No right implies another.
  bool Allows(const Principal& who, Right right, std::string_view topic) const;
  bool AllowsAny(const Principal& who, Right right) const { return !Patterns(who, right).empty(); }
  // On every topic that starts with `prefix`.
  bool AllowsUnder(const Principal& who, Right right, std::string_view prefix) const;
  // Whether it has a right with which it reads the topic without being admitted.
  bool Oversees(const Principal& who, std::string_view topic) const;
  bool OverseesAll(const Principal& who) const;
  // PermissionDenied in words for the client, unless Allows.
  absl::Status Check(const Principal& who, Right right, std::string_view topic) const;

  // For transport::Security::allowed_keys.
  std::vector<std::string> keys() const;

 private:
  const std::vector<std::string>& Patterns(const Principal& who, Right right) const;

  bool open() const { return !keyed_ && !tokens_.enabled(); }

  bool keyed_ = false;
  TokenVerifier tokens_;
  std::string own_key_;
  std::map<std::string, User, std::less<>> users_;
  std::map<std::string, std::string, std::less<>> names_by_key_;
};

}  // namespace mirrorbus::broker
