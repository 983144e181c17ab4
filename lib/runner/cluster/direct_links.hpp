#pragma once

#include <map>

#include "common/http_client/tls_connection.hpp"
#include "common/io/task_group.hpp"
#include "common/packet_link/link.hpp"

namespace interlink::cluster {

/// Packet links to the runners of other pods, where the two machines can reach each other.
///
/// Each side makes a certificate, and learns the other's through the switch, which knows both. Each listens only while
/// they meet, and both call, since either may be behind a firewall. Until that succeeds, packets take the switch.
class direct_links {
 public:
  struct host {
    std::function<void(const packet_link::introduction&)> introduce;
    std::function<void(const net::address& pod, const packet_link::message&)> take;
  };

  /// `machine` is where other machines of the pool reach this one.
  direct_links(net::address own_pod, std::string machine, host client, io::task_group& tasks);

  /// Null if there is no link to that pod. One is then offered, unless that has failed lately.
  packet_link::link* link_to(const net::address& pod);
  void handle(const packet_link::introduction& theirs);
  [[nodiscard]] bool is_idle() const;

 private:
  /// One attempt to get a link.
  struct meeting {
    io::stream listener;
    packet_link::introduction own;  // as an answer
    std::optional<packet_link::introduction> theirs;
    io::event changed;
  };
  struct peer {
    std::vector<std::shared_ptr<packet_link::link>> links;  // two if both calls got through; the first is for sending
    std::shared_ptr<meeting> current;
    instant next_offer;
    int failures = 0;          // meetings since the last link
    bool has_traffic = false;  // since the last sweep
  };

  /// Null if there is no room.
  peer* find_or_add(const net::address& pod);
  void begin_meeting(const net::address& pod, peer& other, std::optional<packet_link::introduction> theirs);
  task<> meet(net::address pod, std::shared_ptr<meeting> attempt);
  task<> call(net::address pod, std::shared_ptr<meeting> attempt);
  task<> secure(net::address pod, std::shared_ptr<meeting> attempt, io::stream socket, bool is_server);
  task<> serve(net::address pod, std::shared_ptr<packet_link::link> link);
  task<> end_idle_links();

  net::address own_pod_;
  std::string machine_;
  host client_;
  io::task_group* tasks_;
  std::optional<http_client::identity> identity_;  // made for the first meeting
  std::map<net::address, peer> peers_;             // an entry stays while it has a link or a meeting
  std::size_t meetings_ = 0;
  bool is_sweeping_ = false;  // there is no timer while there is no peer
};

}  // namespace interlink::cluster
