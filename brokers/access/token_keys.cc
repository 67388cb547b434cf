#include "brokers/access/token_keys.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>
#include <memory>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {
namespace {

// The least that RFC 7518 allows.
constexpr size_t kLeastSecretBytes = 32;
constexpr int kLeastRsaBits = 2048;
constexpr size_t kMostKeyFileBytes = size_t{1} << 20;

template <class T, auto Free>
using OpenSslPointer = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;
using PublicKey = OpenSslPointer<EVP_PKEY, EVP_PKEY_free>;
using BigNumber = OpenSslPointer<BIGNUM, BN_free>;
using ParameterList = OpenSslPointer<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free>;

const uint8_t* OctetsOf(const std::string& text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

absl::StatusOr<TokenKey> KeyOfSecret(std::string secret) {
  if (secret.size() >= kLeastSecretBytes) return TokenKey{"HS256", std::move(secret)};
  return absl::InvalidArgumentError(absl::StrCat("a secret needs at least ", kLeastSecretBytes,
                                                 " bytes, and this one has ", secret.size(),
                                                 ": make one with `openssl rand -hex 32`"));
}

absl::StatusOr<TokenKey> KeyOfPublicKey(const PublicKey& key) {
  if (!key) return absl::InvalidArgumentError("a key is damaged or cut short");
  const bool rsa = EVP_PKEY_is_a(key.get(), "RSA") == 1;
  std::array<char, 64> curve{};
  if (!rsa) EVP_PKEY_get_group_name(key.get(), curve.data(), curve.size(), nullptr);
  if (rsa ? EVP_PKEY_get_bits(key.get()) < kLeastRsaBits
          : std::string_view(curve.data()) != SN_X9_62_prime256v1) {
    return absl::InvalidArgumentError(
        "a public key must be RSA of at least 2048 bits, for RS256, or P-256, for ES256");
  }
  const OpenSslPointer<BIO, BIO_free> pem(BIO_new(BIO_s_mem()));
  PEM_write_bio_PUBKEY(pem.get(), key.get());
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(pem.get(), &text);
  return TokenKey{rsa ? "RS256" : "ES256", std::string(text, size)};
}

// Null unless it is a public key, alone or in a certificate.
PublicKey ReadDer(const std::string& der) {
  const auto size = static_cast<int>(der.size());
  const uint8_t* next = OctetsOf(der);
  if (PublicKey key{d2i_PUBKEY(nullptr, &next, size)}) return key;
  next = OctetsOf(der);
  if (PublicKey key{d2i_PublicKey(EVP_PKEY_RSA, nullptr, &next, size)}) return key;
  next = OctetsOf(der);
  const OpenSslPointer<X509, X509_free> certificate(d2i_X509(nullptr, &next, size));
  return PublicKey(certificate ? X509_get_pubkey(certificate.get()) : nullptr);
}

// Line ends may be spelled out, as they are in a variable or a JSON string. Empty if not base64.
std::string DecodeBase64Lines(absl::string_view lines) {
  std::string digits = absl::StrReplaceAll(lines, {{"\\n", ""}, {"\\r", ""}});
  std::erase_if(digits, absl::ascii_isspace);
  std::string bytes;
  return absl::Base64Unescape(digits, &bytes) ? bytes : "";
}

// OpenSSL's own reader refuses blocks that were indented or joined into one line.
absl::StatusOr<std::vector<TokenKey>> ReadPem(absl::string_view text) {
  if (absl::StrContains(text, "PRIVATE KEY")) {
    return absl::InvalidArgumentError(
        "this is a private key, and the broker needs only the public one: "
        "write that out with `openssl pkey -pubout`");
  }
  std::vector<TokenKey> keys;
  const std::vector<absl::string_view> parts = absl::StrSplit(text, "-----");
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    if (!absl::StartsWith(parts[i], "BEGIN ")) continue;
    MB_ASSIGN_OR_RETURN(keys.emplace_back(),
                        KeyOfPublicKey(ReadDer(DecodeBase64Lines(parts[i + 1]))));
  }
  if (keys.empty()) return absl::InvalidArgumentError("a key's -----BEGIN line is damaged");
  return keys;
}

std::string JwkText(const nlohmann::json& jwk, const char* name) {
  const auto member = jwk.find(name);
  return member != jwk.end() && member->is_string() ? member->get<std::string>() : "";
}

std::string JwkBytes(const nlohmann::json& jwk, const char* name) {
  std::string bytes;
  const std::string digits = absl::StrReplaceAll(JwkText(jwk, name), {{"+", "-"}, {"/", "_"}});
  return absl::WebSafeBase64Unescape(digits, &bytes) ? bytes : "";
}

PublicKey MakePublicKey(const char* type, const ParameterList& list) {
  const OpenSslPointer<OSSL_PARAM, OSSL_PARAM_free> parameters(OSSL_PARAM_BLD_to_param(list.get()));
  const OpenSslPointer<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(
      EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr));
  EVP_PKEY* key = nullptr;
  if (EVP_PKEY_fromdata_init(context.get()) == 1)
    EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_PUBLIC_KEY, parameters.get());
  return PublicKey(key);
}

PublicKey RsaKeyOfJwk(const nlohmann::json& jwk) {
  const auto number = [&jwk](const char* name) {
    const std::string bytes = JwkBytes(jwk, name);
    return BigNumber(BN_bin2bn(OctetsOf(bytes), static_cast<int>(bytes.size()), nullptr));
  };
  const BigNumber modulus = number("n");
  const BigNumber exponent = number("e");
  // With an exponent of 1 anyone could sign.
  if (BN_num_bits(exponent.get()) < 2 || BN_is_zero(modulus.get()) == 1) return nullptr;
  const ParameterList list(OSSL_PARAM_BLD_new());
  OSSL_PARAM_BLD_push_BN(list.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
  OSSL_PARAM_BLD_push_BN(list.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
  return MakePublicKey("RSA", list);
}

PublicKey P256KeyOfJwk(const nlohmann::json& jwk) {
  const std::string point = absl::StrCat("\x04", JwkBytes(jwk, "x"), JwkBytes(jwk, "y"));
  const ParameterList list(OSSL_PARAM_BLD_new());
  OSSL_PARAM_BLD_push_utf8_string(list.get(), OSSL_PKEY_PARAM_GROUP_NAME, SN_X9_62_prime256v1, 0);
  OSSL_PARAM_BLD_push_octet_string(list.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(), point.size());
  return MakePublicKey("EC", list);
}

// Empty for a key that is for encryption, or for another algorithm.
std::string AlgorithmOfJwk(const nlohmann::json& jwk) {
  const std::string type = JwkText(jwk, "kty");
  const std::string algorithm = type == "oct"                                    ? "HS256"
                                : type == "RSA"                                  ? "RS256"
                                : type == "EC" && JwkText(jwk, "crv") == "P-256" ? "ES256"
                                                                                 : "";
  const std::string stated = JwkText(jwk, "alg");
  return JwkText(jwk, "use") != "enc" && (stated.empty() || stated == algorithm) ? algorithm : "";
}

absl::StatusOr<std::vector<TokenKey>> ReadJwks(absl::string_view text) {
  nlohmann::json file;
  try {
    file = nlohmann::json::parse(text.begin(), text.end());
  } catch (const nlohmann::json::exception&) {
    return absl::InvalidArgumentError("this looks like a JWK or a JWK set, but is not valid JSON");
  }
  if (file.contains("keys")) file = nlohmann::json(std::move(file["keys"]));
  if (!file.is_array()) file = nlohmann::json::array({std::move(file)});
  std::vector<TokenKey> keys;
  for (const nlohmann::json& jwk : file) {
    const std::string algorithm = AlgorithmOfJwk(jwk);
    if (algorithm.empty()) continue;
    MB_ASSIGN_OR_RETURN(
        keys.emplace_back(),
        algorithm == "HS256"
            ? KeyOfSecret(JwkBytes(jwk, "k"))
            : KeyOfPublicKey(algorithm == "RS256" ? RsaKeyOfJwk(jwk) : P256KeyOfJwk(jwk)));
    keys.back().id = JwkText(jwk, "kid");
  }
  if (keys.empty())
    return absl::InvalidArgumentError("this JSON has no JWK that signs with HS256, RS256 or ES256");
  return keys;
}

// Why a text is not to be taken for a secret, or null. If what anyone can know were taken for one,
// anyone could sign.
const char* WhyNoSecret(absl::string_view text) {
  if (std::ranges::any_of(text, absl::ascii_iscntrl))
    return "this is not a key in PEM or JSON, nor a secret, which is one line of UTF-8 text";
  if (absl::StartsWith(text, "ssh-") || absl::StartsWith(text, "ecdsa-sha2-"))
    return "this is an SSH key: convert it with `ssh-keygen -e -m PKCS8`";
  if (absl::StartsWith(text, "http://") || absl::StartsWith(text, "https://"))
    return "this is a URL: save what it serves, and name that file";
  if (absl::StartsWith(text, "<")) return "this looks like HTML or XML, not a key";
  if (text.size() > 1 && text.front() == text.back() && absl::StrContains("\"'", text.front()))
    return "the secret is in quotes: remove them";
  // So start the DER of RSA and P-256 public keys and of certificates, in base64.
  for (const char* start : {"MII", "MFkw"}) {
    if (absl::StartsWith(text, start) && text.size() > 100) return "a key is damaged or cut short";
  }
  return nullptr;
}

absl::StatusOr<std::vector<TokenKey>> ReadKeyFile(absl::string_view file) {
  absl::ConsumePrefix(&file, "\xEF\xBB\xBF");
  if (absl::StartsWith(file, "\xFF\xFE") || absl::StartsWith(file, "\xFE\xFF"))
    return absl::InvalidArgumentError("the file is in UTF-16: save it as UTF-8");
  const absl::string_view text = absl::StripAsciiWhitespace(file);
  const bool json = absl::StartsWith(text, "{") || absl::StartsWith(text, "[");
  if (json || absl::StrContains(text, "\"kty")) return ReadJwks(text);
  if (absl::StrContains(text, "BEGIN ") || absl::StrContains(text, "-----")) return ReadPem(text);
  std::vector<TokenKey> keys(1);
  for (const std::string& der : {std::string(file), DecodeBase64Lines(text)}) {
    if (const PublicKey key = ReadDer(der)) {
      MB_ASSIGN_OR_RETURN(keys.front(), KeyOfPublicKey(key));
      return keys;
    }
  }
  // Deployment tools keep whole files in base64.
  const std::string inner = DecodeBase64Lines(text);
  if (absl::StrContains(inner, "-----BEGIN ")) return ReadPem(inner);
  if (absl::StrContains(inner, "\"kty\"")) return ReadJwks(inner);
  if (const char* why = WhyNoSecret(text)) return absl::InvalidArgumentError(why);
  MB_ASSIGN_OR_RETURN(keys.front(), KeyOfSecret(std::string(text)));
  // A signer that reads the same file may or may not drop its line end.
  if (text != file) keys.push_back({"HS256", std::string(file)});
  return keys;
}

}  // namespace

absl::StatusOr<std::vector<TokenKey>> ReadTokenKeys(std::string_view file) {
  if (file.size() > kMostKeyFileBytes)
    return absl::InvalidArgumentError("a file of keys has at most 1 MiB");
  absl::StatusOr<std::vector<TokenKey>> keys = ReadKeyFile(Absl(file));
  ERR_clear_error();  // Or this thread's next user of OpenSSL would find our failed tries.
  return keys;
}

}  // namespace mirrorbus::broker
