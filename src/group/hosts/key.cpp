#include "group/hosts/key.hpp"

#include <span>
#include <string>

#include "base/library.hpp"
#include "base/process.hpp"
#include "peerloom/error.hpp"

namespace peerloom::group {
namespace {

struct Crypto {
  using Sha256 = const void*();
  using Hmac = unsigned char*(const void* digest, const void* key, int key_bytes, const void* data,
                              std::size_t bytes, void* result, unsigned* result_bytes);

  Library library{"OpenSSL's libcrypto, by which ranks on different hosts prove the job's secret",
                  std::array<std::string, 3>{"libcrypto.so.3", "libcrypto.so.1.1", "libcrypto.so"},
                  "install it (libssl3 on Debian and Ubuntu)"};
  Sha256* sha256 = reinterpret_cast<Sha256*>(library.find("EVP_sha256"));
  Hmac* hmac = reinterpret_cast<Hmac*>(library.find("HMAC"));
};

}  // namespace

Key Key::hmac(std::string_view secret, std::string_view message) {
  static const Crypto crypto;
  Key key;
  if (crypto.hmac(crypto.sha256(), secret.data(), static_cast<int>(secret.size()), message.data(),
                  message.size(), key.words.data(), nullptr) == nullptr) {
    throw Error("libcrypto cannot compute HMAC-SHA256");
  }
  return key;
}

Key Key::derive(std::string_view purpose, std::string_view data) const {
  return hmac({reinterpret_cast<const char*>(words.data()), sizeof words},
              std::string(purpose).append(1, '\0').append(data));
}

bool Key::matches(const Key& other) const {
  std::uint64_t difference = 0;
  for (std::size_t word = 0; word < words.size(); ++word) difference |= words[word] ^ other.words[word];
  return difference == 0;
}

Nonce make_nonce() {
  Nonce nonce{};
  randomize(std::as_writable_bytes(std::span(nonce)));
  return nonce;
}

}  // namespace peerloom::group
