#pragma once

#include <algorithm>

#include "daemon/k8s_client/client.hpp"

/// An API server for unit tests, with no network. It stores objects by their path, with resource versions. A test
/// scripts any other response with `on`.
class fake_api_server final : public interlink::k8s_client::endpoint {
 public:
  using request = interlink::k8s_client::api_request;
  using response = interlink::result<interlink::k8s_client::api_response>;
  using handler = std::function<response(const request&)>;

  static response ok(const interlink::json::value& body) { return {{.status = 200, .body = interlink::to_text(body)}}; }
  /// A Status object, as the API server sends with an error.
  static response status(unsigned code, std::string_view message = "scripted") {
    const interlink::json::object body{{"kind", "Status"}, {"code", code}, {"message", message}};
    return {{.status = code, .body = interlink::to_text(body)}};
  }
  static response outage() { return interlink::fail("connection refused", interlink::fault::unavailable); }

  /// From now on `respond` answers these requests. An empty handler gives them back to the store.
  void on(const std::string& method, const std::string& path, handler respond) {
    handlers_[{method, path}] = std::move(respond);
  }
  void always(const std::string& method, const std::string& path, const response& fixed) {
    on(method, path, [fixed](const request& /*any*/) { return fixed; });
  }
  /// Stores an object under a new resource version.
  const interlink::json::value& put(const std::string& path, interlink::json::value object) {
    auto& metadata = object.as_object()["metadata"];
    if (!metadata.is_object()) metadata.emplace_object();
    metadata.get_object()["resourceVersion"] = std::to_string(++version_);
    return objects[path] = std::move(object);
  }
  [[nodiscard]] std::ptrdiff_t count(std::string_view method, std::string_view path) const {
    return std::ranges::count_if(requests,
                                 [&](const auto& each) { return each.method == method && each.path == path; });
  }

  std::unique_ptr<interlink::k8s_client::transport> make_transport() override {
    return std::make_unique<fake_transport>(*this);
  }
  [[nodiscard]] bool is_failing() const override { return is_failing_; }
  [[nodiscard]] const interlink::k8s_client::access& present_access() const override { return credentials; }

  std::map<std::string, interlink::json::value> objects;  // by path
  std::vector<request> requests;                          // all that have come, in order
  interlink::k8s_client::access credentials;

 private:
  /// A watch is a request with the method WATCH and no query. Its response's body is all its events.
  class fake_transport final : public interlink::k8s_client::transport {
   public:
    explicit fake_transport(fake_api_server& server) : server_(&server) {}

    interlink::task<response> send(request sent) override {
      co_await interlink::io::yield();
      co_return server_->respond(sent);
    }
    interlink::task<response> watch(std::string path, interlink::duration /*max_silence*/,
                                    interlink::k8s_client::watch_sink sink) override {
      const request sent{.method = "WATCH", .path = path.substr(0, path.find('?'))};
      auto events = co_await send(sent);
      if (!events || events->status != 200) co_return events;
      co_return sink(events->body).and_then([&] { return events; });
    }

   private:
    fake_api_server* server_;
  };

  response respond(const request& sent) {
    requests.push_back(sent);
    const auto scripted = handlers_[{sent.method, sent.path}];
    auto answer = scripted ? scripted(sent) : respond_from_store(sent);
    is_failing_ = !answer || answer->status == 401;
    return answer;
  }

  response respond_from_store(const request& sent) {
    const auto body = interlink::parse_json(sent.body).value_or(nullptr);
    const auto metadata = interlink::field(body, "")["metadata"];
    if (sent.method == "POST") {
      const auto path = sent.path + "/" + metadata["name"].text();
      return objects.contains(path) ? status(409, "already exists") : ok(put(path, body));
    }
    const auto path = sent.path.ends_with("/status") ? sent.path.substr(0, sent.path.rfind('/')) : sent.path;
    if (!objects.contains(path)) return status(404, "not found");
    if (sent.method == "GET") return ok(objects.at(path));
    if (sent.method == "DELETE") return ok(objects.extract(path).mapped());
    if (sent.method != "PUT") return status(405, "the test must script this");
    const auto stored_version = interlink::field(objects.at(path), "")["metadata"]["resourceVersion"].text();
    if (metadata["resourceVersion"].text() != stored_version) return status(409, "the object has been modified");
    return ok(put(path, body));
  }

  std::map<std::pair<std::string, std::string>, handler> handlers_;  // by method and path
  std::uint64_t version_ = 0;
  bool is_failing_ = false;
};
