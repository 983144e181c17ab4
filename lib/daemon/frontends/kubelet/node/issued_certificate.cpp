#include "daemon/frontends/kubelet/node/issued_certificate.hpp"

#include "common/io/files.hpp"
#include "common/util/stored.hpp"

namespace interlink::kubelet {

struct issued_certificate {
  int version = 1;
  std::string certificate;
  std::string key;
};
BOOST_DESCRIBE_STRUCT(issued_certificate, (), (version, certificate, key))

result<tls::identity> load_issued_certificate(const std::string& path) {
  const auto saved = io::read_file(path).and_then([](const std::string& text) {
    return stored::decode_versioned<issued_certificate>(text, issued_certificate{}.version);
  });
  return saved.transform([](const issued_certificate& each) { return tls::identity{each.certificate, each.key}; });
}

result<> save_issued_certificate(const std::string& path, const tls::identity& own) {
  return io::replace_file(path, stored::encode(issued_certificate{.certificate = own.certificate, .key = own.key}));
}

}  // namespace interlink::kubelet
