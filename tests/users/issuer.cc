#include "tests/users/issuer.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include <chrono>
#include <functional>

#include "absl/strings/escaping.h"
#include "lib/transport/keys.h"

namespace mirrorbus::test {
namespace {

uint8_t* Octets(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }
const uint8_t* Octets(const std::string& text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

std::string Written(const std::function<void(BIO*)>& write) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> out(BIO_new(BIO_s_mem()), BIO_free);
  write(out.get());
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(out.get(), &text);
  return {text, size};
}

std::string BigEndian(const BIGNUM* number, int bytes) {
  std::string text(bytes, '\0');
  BN_bn2binpad(number, Octets(text), bytes);
  return text;
}

}  // namespace

std::string Base64Url(const std::string& bytes) { return absl::WebSafeBase64Escape(bytes); }

double SecondsFromNow(double seconds) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration<double>(now).count() + seconds;
}

Issuer::Issuer(std::string algorithm, std::string key_id)
    : algorithm_(std::move(algorithm)), key_id_(std::move(key_id)) {
  if (algorithm_ == "HS256") {
    key_file_ = absl::BytesToHexString(transport::RandomBytes(32));
    return;
  }
  key_.reset(algorithm_ == "RS256" ? EVP_RSA_gen(2048) : EVP_EC_gen("P-256"), EVP_PKEY_free);
  key_file_ = Written([this](BIO* out) { PEM_write_bio_PUBKEY(out, key_.get()); });
}

Issuer Issuer::OfSecret(std::string secret) {
  Issuer issuer;
  issuer.key_file_ = std::move(secret);
  return issuer;
}

std::string Issuer::PrivatePem() const {
  return Written([this](BIO* out) {
    PEM_write_bio_PrivateKey(out, key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string Issuer::Number(const char* name, int bytes) const {
  BIGNUM* number = nullptr;
  EVP_PKEY_get_bn_param(key_.get(), name, &number);
  const std::unique_ptr<BIGNUM, decltype(&BN_free)> owner(number, BN_free);
  return Base64Url(BigEndian(number, bytes));
}

nlohmann::json Issuer::Jwk() const {
  if (algorithm_ == "HS256") return {{"kty", "oct"}, {"kid", key_id_}, {"k", Base64Url(key_file_)}};
  if (algorithm_ == "RS256") {
    return {{"kty", "RSA"},
            {"kid", key_id_},
            {"n", Number(OSSL_PKEY_PARAM_RSA_N, 256)},
            {"e", Number(OSSL_PKEY_PARAM_RSA_E, 3)}};
  }
  return {{"kty", "EC"},
          {"kid", key_id_},
          {"crv", "P-256"},
          {"x", Number(OSSL_PKEY_PARAM_EC_PUB_X, 32)},
          {"y", Number(OSSL_PKEY_PARAM_EC_PUB_Y, 32)}};
}

std::string Issuer::Signature(const std::string& text) const {
  std::string signature(key_ ? 256 : 32, '\0');
  if (!key_) {
    HMAC(EVP_sha256(), key_file_.data(), static_cast<int>(key_file_.size()), Octets(text),
         text.size(), Octets(signature), nullptr);
    return signature;
  }
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  size_t size = signature.size();
  EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key_.get());
  EVP_DigestSign(context.get(), Octets(signature), &size, Octets(text), text.size());
  if (algorithm_ == "RS256") return signature;
  // A JWT has the two numbers side by side, where OpenSSL gives DER.
  const uint8_t* der = Octets(signature);
  const std::unique_ptr<ECDSA_SIG, decltype(&ECDSA_SIG_free)> pair(
      d2i_ECDSA_SIG(nullptr, &der, static_cast<int>(size)), ECDSA_SIG_free);
  return BigEndian(ECDSA_SIG_get0_r(pair.get()), 32) + BigEndian(ECDSA_SIG_get0_s(pair.get()), 32);
}

std::string Issuer::Sign(const nlohmann::json& claims) const {
  nlohmann::json header = {{"alg", algorithm_}, {"typ", "JWT"}};
  if (!key_id_.empty()) header["kid"] = key_id_;
  const std::string text = Base64Url(header.dump()) + "." + Base64Url(claims.dump());
  return text + "." + Base64Url(Signature(text));
}

}  // namespace mirrorbus::test
