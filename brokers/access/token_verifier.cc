#include "brokers/access/token_verifier.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "brokers/access/token_signature.h"
#include "mirrorbus/credential.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

using FractionalSeconds = std::chrono::duration<double>;

// An issuer's clock may be this far ahead. `exp` gets no such allowance.
constexpr FractionalSeconds kIssuerClockLead(60);
// A later `exp` would overflow the steady clock.
constexpr FractionalSeconds kLongestTokenLife = std::chrono::years(50);

struct TokenHeader {
  std::string algorithm;
  std::string key_id;
};

// Nothing here is believed: it only picks the keys to try, and the words of a refusal.
absl::StatusOr<TokenHeader> ReadTokenHeader(std::string_view token) {
  if (token.size() > kMaxTokenBytes)
    return absl::UnauthenticatedError(
        absl::StrCat("a token has at most ", kMaxTokenBytes, " bytes"));
  const std::vector<absl::string_view> parts = absl::StrSplit(Absl(token), '.');
  std::string text;
  if (parts.size() != 3 || !absl::WebSafeBase64Unescape(parts[0], &text)) text.clear();
  const auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  const auto algorithm = header.find("alg");
  if (algorithm == header.end() || !algorithm->is_string() ||
      token.find('\0') != std::string_view::npos) {
    return absl::UnauthenticatedError("the token is not known here, and is not a JWT");
  }
  TokenHeader result{algorithm->get<std::string>()};
  if (absl::EqualsIgnoreCase(result.algorithm, "none") || parts[2].empty())
    return absl::UnauthenticatedError("the token is not signed");
  if (header.contains("crit"))
    return absl::UnauthenticatedError("the token's header requires extensions (\"crit\")");
  if (const auto id = header.find("kid"); id != header.end() && id->is_string())
    result.key_id = id->get<std::string>();
  return result;
}

// A claim that is a list needs only to hold the value.
absl::Status RequireClaim(const nlohmann::json& claims, const char* name, const char* meaning,
                          const std::string& value) {
  if (value.empty()) return absl::OkStatus();
  const auto claim = claims.find(name);
  if (claim != claims.end() && !claim->is_object() &&
      std::find(claim->begin(), claim->end(), nlohmann::json(value)) != claim->end()) {
    return absl::OkStatus();
  }
  return absl::UnauthenticatedError(absl::StrCat(
      "the token's ", meaning, " (\"", name, "\") is not \"", absl::Utf8SafeCEscape(value), "\""));
}

// How far a claim's time is from now. Nothing if there is no such claim.
absl::StatusOr<std::optional<FractionalSeconds>> TimeUntilClaim(const nlohmann::json& claims,
                                                                const char* name,
                                                                int64_t wall_micros) {
  const auto claim = claims.find(name);
  if (claim == claims.end()) return std::optional<FractionalSeconds>();
  if (!claim->is_number()) {
    return absl::UnauthenticatedError(
        absl::StrCat("the token's \"", name, "\" claim is not a number of seconds"));
  }
  return std::optional<FractionalSeconds>(FractionalSeconds(claim->get<double>()) -
                                          std::chrono::microseconds(wall_micros));
}

absl::Status CheckParties(const nlohmann::json& claims, const std::string& issuer,
                          const std::string& audience) {
  MB_RETURN_IF_ERROR(RequireClaim(claims, "iss", "issuer", issuer));
  return RequireClaim(claims, "aud", "audience", audience);
}

absl::StatusOr<Login> LoginOfClaims(nlohmann::json claims, int64_t wall_micros) {
  MB_ASSIGN_OR_RETURN(const auto start, TimeUntilClaim(claims, "nbf", wall_micros));
  MB_ASSIGN_OR_RETURN(const auto end, TimeUntilClaim(claims, "exp", wall_micros));
  if (end && end->count() <= 0) return TokenExpired();
  if (start && *start > kIssuerClockLead)
    return absl::UnauthenticatedError("the token is not valid yet (\"nbf\")");
  Login login;
  if (end) login.life = std::chrono::ceil<Duration>(std::min(*end, kLongestTokenLife));
  for (const char* name : {"exp", "iat", "nbf", "jti"}) claims.erase(name);
  MB_ASSIGN_OR_RETURN(login.principal, Principal::OfClaims(claims.dump()));
  return login;
}

}  // namespace

absl::Status TokenExpired() { return absl::UnauthenticatedError("the token has expired"); }

absl::StatusOr<TokenVerifier> TokenVerifier::Make(const JwtOptions& options) {
  if (options.keys.empty() && !(options.issuer.empty() && options.audience.empty()))
    return absl::InvalidArgumentError("an issuer or an audience of tokens needs a JWT key");
  TokenVerifier verifier;
  for (const std::string& file : options.keys) {
    MB_RETURN_IF_ERROR(CanCheckSignatures());
    MB_ASSIGN_OR_RETURN(const std::vector<TokenKey> keys, ReadTokenKeys(file));
    for (const TokenKey& key : keys) verifier.keys_.push_back(std::make_shared<TokenKey>(key));
  }
  verifier.issuer_ = options.issuer;
  verifier.audience_ = options.audience;
  return verifier;
}

absl::StatusOr<Login> TokenVerifier::Verify(std::string_view token, int64_t wall_micros) const {
  MB_ASSIGN_OR_RETURN(const TokenHeader header, ReadTokenHeader(token));
  const char* fault = "the broker has no key for the token's algorithm (\"alg\")";
  bool tried = false;
  for (const auto& key : keys_) {
    if (key->algorithm != header.algorithm) continue;
    if (!key->id.empty() && !header.key_id.empty() && key->id != header.key_id) {
      fault = "the broker has no key with the token's key id (\"kid\")";
      continue;
    }
    tried = true;
    const std::optional<std::string> text = SignedClaims(std::string(token), *key);
    if (!text) continue;
    auto claims = nlohmann::json::parse(*text, nullptr, /*allow_exceptions=*/false);
    if (!claims.is_object()) return absl::UnauthenticatedError("the token's claims are no object");
    MB_RETURN_IF_ERROR(CheckParties(claims, issuer_, audience_));
    MB_ASSIGN_OR_RETURN(Login login, LoginOfClaims(std::move(claims), wall_micros));
    login.key = key;
    return login;
  }
  return absl::UnauthenticatedError(tried ? "the token's signature is wrong" : fault);
}

absl::Status TokenVerifier::Recheck(const Login& login) const {
  if (std::ranges::none_of(keys_, [&login](const auto& key) {
        return key->algorithm == login.key->algorithm && key->material == login.key->material;
      })) {
    return absl::UnauthenticatedError("the broker no longer has the key that signed the token");
  }
  return CheckParties(nlohmann::json::parse(login.principal.claims->json), issuer_, audience_);
}

}  // namespace mirrorbus::broker
