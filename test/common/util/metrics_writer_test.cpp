#include <catch2/catch_test_macros.hpp>

#include "common/util/metrics.hpp"

using namespace interlink;

TEST_CASE("a family is written in the text exposition format, with its label values escaped") {
  metrics::family_writer writer({"some_bytes", "Some help."}, metrics::type::gauge);
  writer.add("", 1);
  writer.add(metrics::format_labels({{"pod", "a\"b\\c\n"}, {"namespace", "d"}}), "2.5", 3 * one_second);
  CHECK(writer.text() == R"(# HELP some_bytes Some help.
# TYPE some_bytes gauge
some_bytes 1
some_bytes{pod="a\"b\\c\n",namespace="d"} 2.5 3000
)");
}
