#pragma once

#include "common/io/files.hpp"

namespace interlink::runner {

/// Removes the entry `name` of `parent` with all that is below it, where a tenant may have made anything. It follows no
/// link, and fails at a mount. Modes do not matter, and any depth takes three descriptors. A missing entry is no error.
///
/// With CAP_SETUID it works in each directory as that one's owner, since a file server does not honour capabilities.
result<> remove_untrusted_tree(const io::file& parent, const std::string& name);

}  // namespace interlink::runner
