#pragma once

#include "daemon/tls/certificates.hpp"

/// The files of the data directory that keep what the cluster has issued, since each request may need an
/// administrator's approval. Both functions block.
namespace interlink::kubelet {

result<tls::identity> load_issued_certificate(const std::string& path);
result<> save_issued_certificate(const std::string& path, const tls::identity& own);

}  // namespace interlink::kubelet
