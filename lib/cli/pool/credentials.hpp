#pragma once

#include "common/util/json.hpp"
#include "common/util/time.hpp"

namespace interlink::pool {

/// The file name under which HTCondor finds the key, and so the tokens' key id.
inline constexpr std::string_view signing_key_name = "interlink";

/// The content of the pool's Secret: `signing-key` itself, and three HTCondor IDTOKENS signed with it.
/// `daemon-token` is the manager's and the submit node's, and `token` is for submitting jobs.
/// `execute-token`, which a job could read, allows only queries and advertising a machine.
result<string_map> make_credentials(std::string_view pool_name, const std::string& signing_key, timestamp now);
/// Blanks out the credentials and any sizeable piece of one, plain or in base64: an admission policy may quote them.
std::string without_credentials(std::string message, const string_map& credentials);

}  // namespace interlink::pool
