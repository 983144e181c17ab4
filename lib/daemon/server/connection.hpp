#pragma once

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <set>

#include "daemon/server/eviction_order.hpp"
#include "daemon/server/server.hpp"

/// The inside of `http::server`.
namespace interlink::http {

using stream_protocol = boost::asio::generic::stream_protocol;
using loop_executor = boost::asio::io_context::executor_type;
using peer_socket = boost::asio::basic_stream_socket<stream_protocol, loop_executor>;

class connection;

/// What the connections of one server share.
struct connection_pool {
  connection_pool(handler on_request, limits configured, io::task_group& group);

  handler handle_request;
  io::task_group* tasks;  // the server's
  limits bounds;
  std::optional<tls::context> tls_settings;
  bool is_closing = false;
  std::set<connection*> open;
  eviction_order<connection*> evictable;  // those that do no work for an authorized caller
  io::pod_quota streams;                  // the replies that have an `owner`
  std::size_t body_memory = 0;            // bytes of all request bodies that are held now
  std::uint64_t* refused_connections;     // this and the next point to Prometheus counters
  std::uint64_t* refused_bodies;
};

/// Reads one caller's requests, and writes the answers.
class connection {
 public:
  enum class phase : std::uint8_t {
    reading,    // it is new, or a part of a request has come
    answering,  // the handler runs, or its answer is being sent
    streaming,
    idle,  // between two requests
    refusing,
  };

  connection(connection_pool& pool, peer_socket peer, caller_role role);
  connection(const connection&) = delete;
  connection& operator=(const connection&) = delete;
  ~connection();

  /// Serves the connection to its end. A `rejection` is the reply to whatever it requests.
  static task<> serve(std::unique_ptr<connection> self, std::optional<reply> rejection);

  /// Closes the socket, and gives up its place in the pool.
  void close();
  void allow_eviction();
  [[nodiscard]] bool is_late(instant now) const { return now >= deadline_; }
  /// An idle connection on which bytes have arrived is `reading`.
  [[nodiscard]] phase current_phase();

 private:
  void forbid_eviction();
  [[nodiscard]] int descriptor();
  task<bool> start_tls();
  /// Adds to the buffer from the TLS stream, which may give more at a time than fits. False at its end.
  task<bool> receive_tls();
  task<> serve_requests();
  void finish_request();
  /// Whether the server can afford this connection's body. Small ones it always can.
  bool account_body(std::size_t size);
  /// Takes the owner's share for a reply that has one, or else turns the reply into a refusal.
  io::quota::permit reserve_stream(reply& response);
  /// Sends what the socket takes without waiting, and says whether that was all.
  bool send_now();
  task<bool> send();
  [[nodiscard]] bool peer_has_closed();
  task<bool> stream(reply response, bool chunked);
  task<> switch_protocols(reply response, io::quota::permit permit);
  task<> refuse(reply response, duration linger = 5s);

  connection_pool* pool_;
  peer_socket socket_;
  io::stream tls_socket_;                 // has the descriptor in place of `socket_`, once TLS has begun
  std::shared_ptr<tls::connection> tls_;  // after the handshake
  std::string tls_overflow_;              // what TLS has given beyond the buffer's room
  phase phase_ = phase::reading;
  instant deadline_;
  std::optional<std::uint64_t> eviction_ticket_;  // set while it is among the pool's `evictable`
  std::unique_ptr<char[]> buffer_;  // `max_header_bytes` long; the first `buffered_` bytes await the parser
  std::size_t buffered_ = 0;
  std::size_t body_bytes_ = 0;  // its part of the pool's `body_memory`
  request request_;
  std::string out_;  // what is yet to be sent
};

}  // namespace interlink::http
