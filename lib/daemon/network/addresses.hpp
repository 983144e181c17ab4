#pragma once

#include <boost/describe/class.hpp>
#include <functional>
#include <memory>
#include <unordered_map>

#include "common/net/ranges.hpp"

namespace interlink::network {

/// pod-addresses.json of the data directory. The addresses themselves are in the pods' records.
struct address_cursor {
  int version = 1;
  std::string last;  // the address that was given last
};
BOOST_DESCRIBE_STRUCT(address_cursor, (), (version, last))

/// Keeps an address from being given again, for the time until its pod has a record.
using address_reservation = std::shared_ptr<const std::uint32_t>;

/// Gives out the addresses of a range in turn, so that one comes back as late as it can. The first and the last
/// address of the range are never given. No IO.
class address_allocator {
 public:
  struct holders {
    /// Whether the pod has a record with this address, and may still have a job.
    std::function<bool(const std::string& uid, std::uint32_t address)> is_recorded;
    /// Whether a Pod object shows it, which may be that of a pod whose record has gone.
    std::function<bool(std::uint32_t address)> is_shown;
  };

  address_allocator(net::ipv4_range range, holders asked) : range_(range), holders_(std::move(asked)) {}

  /// These two are for the start.
  void continue_after(std::uint32_t last) { last_ = last; }
  void restore(const std::string& uid, std::uint32_t address) { claims_[address] = {.uid = uid}; }

  /// Null if all are taken.
  address_reservation allocate(const std::string& uid);
  /// Frees the memory of the claims that have ended.
  void forget_released();

  [[nodiscard]] std::uint32_t last() const { return last_; }
  [[nodiscard]] std::uint32_t capacity() const { return range_.last() - range_.first - 1; }
  /// Those that have been released count until `forget_released`.
  [[nodiscard]] std::size_t claims() const { return claims_.size(); }

 private:
  struct claim {
    std::string uid;
    std::weak_ptr<const std::uint32_t> reservation;
  };

  [[nodiscard]] bool lasts(std::uint32_t address, const claim& made) const;
  [[nodiscard]] std::uint32_t after(std::uint32_t address) const;

  net::ipv4_range range_;
  holders holders_;
  std::unordered_map<std::uint32_t, claim> claims_;
  std::uint32_t last_ = 0;
};

}  // namespace interlink::network
