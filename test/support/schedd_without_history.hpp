#pragma once

#include <catch2/catch_test_macros.hpp>

#include "daemon/htcondor/schedd/connection.hpp"

/// The calls that a test's own schedd does not expect. It has no history.
class schedd_without_history : public interlink::schedd::connection {
 public:
  template <class T = void>
  using outcome = interlink::task<interlink::result<T>>;
  using strings = interlink::strings;

  void claim(interlink::schedd::untagged_job /*job*/) override { FAIL("unexpected"); }
  outcome<interlink::schedd::factories> list_factories() override { co_return interlink::schedd::factories(); }
  outcome<bool> search_history(strings /*uids*/, interlink::schedd::job_sink /*sink*/) override { co_return true; }
  outcome<> remove(strings /*jobs*/, interlink::jobs::removal /*how*/) override { return unexpected(); }
  outcome<> release(strings /*jobs*/) override { return unexpected(); }
  outcome<> edit(strings /*jobs*/, interlink::jobs::job_edit /*change*/) override { return unexpected(); }
  outcome<> fetch(strings /*jobs*/) override { return unexpected(); }
  outcome<> tail(std::string /*job*/, std::size_t /*bytes*/, std::function<void(std::string_view)> /*sink*/) override {
    return unexpected();
  }
  outcome<> set_attribute(strings /*jobs*/, std::string /*name*/, std::string /*value*/) override {
    return unexpected();
  }

 private:
  static outcome<> unexpected() { co_return interlink::fail("unexpected"); }
};
