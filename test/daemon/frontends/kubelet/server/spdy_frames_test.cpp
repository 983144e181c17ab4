#include "daemon/frontends/kubelet/server/spdy_frames.hpp"

#include "support/pieces.hpp"
#include "support/property.hpp"

using namespace interlink;
namespace spdy = links::spdy;

namespace {

std::string opening(spdy::header_codec& writer, std::uint32_t id, const string_map& headers) {
  return spdy::control_frame(spdy::control_type::syn_stream, id, std::string(6, '\0') + writer.write(headers));
}

}  // namespace

TEST_CASE("SPDY streams give their headers and data back however the bytes are cut") {
  for_all(
      [](const std::vector<std::string>& contents) {
        spdy::header_codec writer(spdy::header_codec::direction::writing);
        std::string wire;
        for (std::uint32_t id = 0; const auto& each : contents) {
          wire += opening(writer, ++id, {{"StreamType", each}});
          wire += spdy::data_frame(id, each, false) + spdy::data_frame(id, "", true);
        }

        spdy::frame_reader reader;
        strings headers;
        strings data(contents.size());
        std::size_t ends = 0;
        for (const auto& chunk : in_chunks(wire)) {
          const auto events = reader.feed(chunk).value();
          for (const auto& next : events) {
            if (next.type == spdy::event::kind::opened) headers.push_back(next.headers.at("streamtype"));
            data.at(next.id - 1) += next.bytes;
            if (next.is_last) ++ends;
          }
        }
        RC_ASSERT(headers == contents);
        RC_ASSERT(data == contents);
        RC_ASSERT(ends == contents.size());
      },
      50);
}

TEST_CASE("headers that inflate beyond their bound, and other versions of SPDY, are refused") {
  using namespace std::string_literals;
  spdy::header_codec writer(spdy::header_codec::direction::writing);
  CHECK_FALSE(spdy::frame_reader().feed(opening(writer, 1, {{"a", std::string(1 << 20, 'a')}})));
  CHECK_FALSE(spdy::frame_reader().feed("\x80\2\0\6\0\0\0\4\0\0\0\1"s));
  CHECK_FALSE(spdy::frame_reader().feed("\x80\3\0\1\0\xff\xff\xff"s));
}
