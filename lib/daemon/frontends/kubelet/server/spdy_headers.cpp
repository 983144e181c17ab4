#include "daemon/frontends/kubelet/server/spdy_headers.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include "common/util/bytes.hpp"

namespace interlink::links::spdy {
namespace {

constexpr std::size_t max_header_block_bytes = 16 << 10;

void append_counted(std::string& out, std::string_view text) {
  append_big_endian(out, text.size(), 4);
  out += text;
}

std::optional<std::string_view> take_counted(std::string_view& block) {
  if (block.size() < 4) return std::nullopt;
  const auto size = read_big_endian(take_front(block, 4));
  if (size > block.size()) return std::nullopt;
  return take_front(block, size);
}

/// The one that the protocol prescribes (SPDY draft 3, section 2.6.10.1).
std::string dictionary() {
  constexpr std::string_view words =
      "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,a"
      "llow,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,co"
      "ntent-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modifie"
      "d-since,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenti"
      "cate,proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,user-agent,va"
      "ry,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,keep-alive,o"
      "rigin";
  constexpr std::string_view rest =
      "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Authoritat"
      "ive Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden404 Not Found5"
      "00 Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct N"
      "ov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,applic"
      "ation/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf"
      "-8charset=iso-8859-1,utf-,*,enq=0.";
  std::string bytes;
  for (const auto& word : split(words, ",")) append_counted(bytes, word);
  return bytes.append(rest);
}

const Bytef* bytes_of(std::string_view text) { return reinterpret_cast<const Bytef*>(text.data()); }

void point_at(z_stream& state, std::string_view input, std::string& output) {
  state.next_in = bytes_of(input);
  state.avail_in = input.size();
  state.next_out = reinterpret_cast<Bytef*>(output.data());
  state.avail_out = output.size();
}

}  // namespace

header_codec::header_codec(direction mode) : mode_(mode), state_(std::make_unique<z_stream>()) {
  // Our blocks are a few bytes, so the smallest window that holds the dictionary will do.
  constexpr int window_bits = 11;
  const int code = mode == direction::reading
                       ? inflateInit(state_.get())
                       : deflateInit2(state_.get(), Z_BEST_SPEED, Z_DEFLATED, window_bits, 1, Z_DEFAULT_STRATEGY);
  if (code != Z_OK) throw std::bad_alloc();
  const auto known = dictionary();
  if (mode == direction::writing) deflateSetDictionary(state_.get(), bytes_of(known), known.size());
}

header_codec::~header_codec() {
  if (mode_ == direction::reading) inflateEnd(state_.get());
  if (mode_ == direction::writing) deflateEnd(state_.get());
}

result<std::string> header_codec::inflate_block(std::string_view compressed) {
  std::string block(max_header_block_bytes, '\0');
  point_at(*state_, compressed, block);
  int code = inflate(state_.get(), Z_SYNC_FLUSH);
  if (code == Z_NEED_DICT) {
    const auto known = dictionary();
    code = inflateSetDictionary(state_.get(), bytes_of(known), known.size());
    if (code == Z_OK) code = inflate(state_.get(), Z_SYNC_FLUSH);
  }
  if (code != Z_OK || state_->avail_out == 0) return fail("a header block is broken or too large", fault::malformed);
  block.resize(block.size() - state_->avail_out);
  return block;
}

result<string_map> header_codec::read(std::string_view compressed) {
  const auto block = inflate_block(compressed);
  if (!block) return std::unexpected(block.error());
  std::string_view rest = *block;
  string_map headers;
  for (auto count = read_big_endian(take_front(rest, 4)); count > 0; --count) {
    const auto name = take_counted(rest);
    const auto value = take_counted(rest);
    if (!name || !value) return fail("a header block is cut short", fault::malformed);
    headers[lowercase(*name)] = *value;
  }
  return headers;
}

std::string header_codec::write(const string_map& headers) {
  std::string block;
  append_big_endian(block, headers.size(), 4);
  for (const auto& [name, value] : headers) {
    append_counted(block, name);
    append_counted(block, value);
  }
  constexpr std::size_t flush_bytes = 16;
  std::string compressed(deflateBound(state_.get(), block.size()) + flush_bytes, '\0');
  point_at(*state_, block, compressed);
  deflate(state_.get(), Z_SYNC_FLUSH);
  compressed.resize(compressed.size() - state_->avail_out);
  return compressed;
}

}  // namespace interlink::links::spdy
