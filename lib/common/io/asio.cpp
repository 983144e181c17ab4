// Asio's own sources, compiled once for all modules.
#include <boost/asio/impl/src.hpp>
