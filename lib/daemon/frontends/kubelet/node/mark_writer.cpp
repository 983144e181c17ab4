#include "daemon/frontends/kubelet/node/mark_writer.hpp"

#include "common/util/log.hpp"

namespace interlink::kubelet {
namespace {

/// The pods that were admitted together get to their marks within this time.
constexpr duration mark_gathering = 5ms;
/// For marks that have been dropped, and for another try after a failed write.
constexpr duration mark_write_period = 10s;
constexpr duration retry_without_the_right = 5min;

}  // namespace

mark_writer::mark_writer(k8s_client::endpoint& server, const std::string& node, const std::string& instance,
                         std::string holder)
    : api_(server, 1), name_(node + ".marks"), instance_(instance), holder_(std::move(holder)), node_{.name = node} {}

task<result<>> mark_writer::take_over(std::string node_uid) {
  const auto permit = co_await calls_.acquire();
  node_.uid = std::move(node_uid);
  marks_.close();
  next_take_over_ = steady_now() + lease_duration;
  const auto was_anothers = co_await read();
  auto taken = was_anothers.transform([](bool /*either*/) {});
  if (taken) taken = co_await write();
  // If the node's Lease was deleted, the other may still be starting pods, and would not see our marks.
  if (taken && !*was_anothers) marks_.open();
  if (taken || taken.error().kind != fault::forbidden) co_return taken;

  next_take_over_ = steady_now() + retry_without_the_right;
  if (!std::exchange(has_lacked_the_right_, true))
    log::info("bursts are slower without the right to the Lease ", name_,
              "; apply the chart or conf/node, or run `join`");
  co_return result<>();
}

task<result<bool>> mark_writer::read() {
  const auto found = co_await api_.get(path_of_lease(name_));
  if (!found && found.error().kind == fault::not_found) {
    // The marks that this daemon has are then all that is known.
    version_.clear();
    co_return false;
  }
  if (!found) co_return std::unexpected(found.error());
  co_return try_parse([&] {
    const field top(*found, "");
    version_ = top["metadata"]["resourceVersion"].required_text();
    const auto adopted = marks_.adopt(top["metadata"]["annotations"][marks_annotation].text(), steady_now());
    if (!adopted)
      throw validation_error(cat("cannot read the marks of the Lease ", name_, ": ", adopted.error().message));
    return top["spec"]["holderIdentity"].text() != holder_;
  });
}

task<result<>> mark_writer::write() {
  auto annotation = marks_.annotation();
  json::object metadata{{"name", name_}};
  if (!annotation.empty()) metadata["annotations"].emplace_object()[marks_annotation] = annotation;
  if (!version_.empty()) metadata["resourceVersion"] = version_;
  const auto response = co_await write_lease(&api_, std::move(metadata), holder_, node_);
  const auto version = response.and_then([](const json::value& object) {
    return try_parse([&] { return field(object, "")["metadata"]["resourceVersion"].required_text(); });
  });
  if (!version) co_return std::unexpected(version.error());
  version_ = *version;
  written_ = std::move(annotation);
  co_return result<>();
}

task<result<>> mark_writer::add(std::string uid) {
  if (!marks_.has_room()) co_return fail("the Lease takes no mark", fault::unavailable);
  marks_.add(uid, instance_);
  mark_added_.notify();
  const auto term = marks_.term();
  const auto awaited = next_write_;
  while (!awaited->has_ended) co_await awaited->ended.wait_until();
  if (!awaited->has_succeeded || marks_.term() != term) co_return fail("the mark was not written", fault::unavailable);
  co_return result<>();
}

task<> mark_writer::write_changes(bool is_the_node) {
  const auto permit = co_await calls_.acquire();
  const auto present = std::exchange(next_write_, std::make_shared<shared_write>());
  const io::on_exit finish([&present] {
    present->has_ended = true;
    present->ended.notify_all();
  });
  if (!is_the_node || !marks_.is_open()) co_return;
  result<> written;
  if (marks_.annotation() != written_) written = co_await write();
  present->has_succeeded = written.has_value();
  if (written) co_return;
  log::debug("cannot write the Lease ", name_, ": ", written.error().message);
  marks_.close();
  // By then this daemon knows whether it is still the node.
  next_take_over_ = steady_now() + lease_duration;
}

task<> mark_writer::run(std::function<bool()> is_the_node) {
  for (;;) {
    co_await mark_added_.wait_until(steady_now() + mark_write_period);
    co_await io::sleep_for(mark_gathering);
    co_await write_changes(is_the_node());
    const bool tries_again = !marks_.is_open() && is_the_node() && steady_now() >= next_take_over_;
    if (tries_again) co_await take_over(node_.uid);
  }
}

}  // namespace interlink::kubelet
