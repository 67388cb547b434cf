// An application's login service. It signs with OpenSSL alone, and shares no code with the broker.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <string>

struct evp_pkey_st;

namespace mirrorbus::test {

std::string Base64Url(const std::string& bytes);
// Seconds since 1970, this far from now.
double SecondsFromNow(double seconds);

class Issuer {
 public:
  // Makes a key for "HS256", "RS256" or "ES256".
  explicit Issuer(std::string algorithm = "HS256", std::string key_id = "");
  static Issuer OfSecret(std::string secret);

  std::string Sign(const nlohmann::json& claims) const;
  // The secret, or the public key in PEM.
  const std::string& key_file() const { return key_file_; }
  std::string PrivatePem() const;
  nlohmann::json Jwk() const;

 private:
  std::string Signature(const std::string& text) const;
  std::string Number(const char* name, int bytes) const;

  std::string algorithm_;
  std::string key_id_;
  std::shared_ptr<evp_pkey_st> key_;
  std::string key_file_;
};

}  // namespace mirrorbus::test
