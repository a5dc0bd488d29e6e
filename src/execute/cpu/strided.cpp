#include "execute/cpu/strided.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace peerloom::execute::cpu {
namespace {

/// Evenly spaced pieces of one length.
struct Rows {
  std::byte* first;
  std::ptrdiff_t stride;
  std::size_t count;
};

/// What lies ahead of a place in a face.
struct Ahead {
  std::byte* at;
  /// The bytes that lie together.
  std::size_t run;
  /// If that is a whole run: how many there are, `stride` apart.
  std::size_t runs = 1;
  std::ptrdiff_t stride = 0;

  Rows in_pieces_of(std::size_t piece) const {
    return piece == run ? Rows{at, stride, runs} : Rows{at, static_cast<std::ptrdiff_t>(piece), run / piece};
  }
};

Ahead look(Strand strand, std::size_t bytes) {
  const plan::halo::Face* const face = strand.face;
  if (face == nullptr) return {strand.base + strand.offset, bytes};
  if (face->axes == 1) return {strand.base + face->start + strand.offset, bytes};
  const std::size_t within = strand.offset % face->extents[0];
  std::size_t rest = strand.offset / face->extents[0];
  Ahead ahead{strand.base + face->start + within, std::min<std::size_t>(face->extents[0] - within, bytes)};
  if (ahead.run == face->extents[0]) {
    ahead.runs = std::min<std::size_t>(face->extents[1] - rest % face->extents[1], bytes / ahead.run);
    ahead.stride = face->strides[1];
  }
  for (unsigned axis = 1; axis < face->axes; rest /= face->extents[axis++])
    ahead.at += static_cast<std::ptrdiff_t>(rest % face->extents[axis]) * face->strides[axis];
  return ahead;
}

/// For pieces of `Least` to twice as many bytes: two moves of a fixed length, which may overlap, cost far
/// less than a call of `memcpy`.
template <std::size_t Least>
void copy_short_rows(Rows to, Rows from, std::size_t piece) {
  const auto each_row = [&](auto&& move) {
#pragma GCC unroll 4
    for (std::size_t row = 0; row < to.count; ++row, to.first += to.stride, from.first += from.stride) move();
  };
  if (piece == Least) return each_row([&] { std::memcpy(to.first, from.first, Least); });
  each_row([&] {
    std::memcpy(to.first, from.first, Least);
    std::memcpy(to.first + piece - Least, from.first + piece - Least, Least);
  });
}

/// The processor does not fetch ahead by itself across the end of a row or of a page.
void copy_cold_rows(Rows to, Rows from, std::size_t piece) {
  constexpr std::size_t line = 64;
  constexpr std::size_t lead = 2048;
  const auto ahead = [&](Rows rows) {
    return piece > lead ? std::ptrdiff_t{lead} : rows.stride * static_cast<std::ptrdiff_t>(lead / piece);
  };
  const std::ptrdiff_t to_ahead = ahead(to);
  const std::ptrdiff_t from_ahead = ahead(from);
  for (std::size_t row = 0; row < to.count; ++row, to.first += to.stride, from.first += from.stride) {
    const auto move = [&](std::size_t offset) {
      __builtin_prefetch(from.first + offset + from_ahead);
      __builtin_prefetch(to.first + offset + to_ahead, 1);
      std::memcpy(to.first + offset, from.first + offset, line);
    };
    for (std::size_t offset = 0; offset + line < piece; offset += line) move(offset);
    move(piece - line);
  }
}

void copy_rows(Rows to, Rows from, std::size_t piece, bool are_cold) {
  if (piece < 2) return copy_short_rows<1>(to, from, piece);
  if (piece < 4) return copy_short_rows<2>(to, from, piece);
  if (piece < 8) return copy_short_rows<4>(to, from, piece);
  if (piece < 16) return copy_short_rows<8>(to, from, piece);
  if (piece < 32) return copy_short_rows<16>(to, from, piece);
  if (piece <= 64) return copy_short_rows<32>(to, from, piece);
  if (are_cold) return copy_cold_rows(to, from, piece);
  for (std::size_t row = 0; row < to.count; ++row, to.first += to.stride, from.first += from.stride)
    std::memcpy(to.first, from.first, piece);
}

/// Whether a face is too long to stay in a core's cache. For one that does, fetching ahead only costs time.
bool is_cold(const plan::halo::Face* face) {
  if (face == nullptr) return false;
  std::size_t bytes = 1;
  for (unsigned axis = 0; axis < face->axes; ++axis) bytes *= face->extents[axis];
  // Rows that lie apart fill the cache's sets unevenly.
  return bytes >= (face->axes == 1 ? 512U << 10 : 128U << 10);
}

/// Short enough to stay in the nearest cache.
constexpr std::size_t block_bytes = 4096;
using Block = std::array<std::byte, block_bytes>;

}  // namespace

std::byte* Strand::together(std::size_t bytes) const {
  const Ahead ahead = look(*this, bytes);
  return ahead.run == bytes ? ahead.at : nullptr;
}

void copy(Strand to, Strand from, std::size_t bytes) {
  const bool are_cold = is_cold(to.face) || is_cold(from.face);
  for (std::size_t done = 0; done < bytes;) {
    const Ahead target = look(to.after(done), bytes - done);
    const Ahead source = look(from.after(done), bytes - done);
    const std::size_t piece = std::min(target.run, source.run);
    Rows written = target.in_pieces_of(piece);
    const Rows read = source.in_pieces_of(piece);
    written.count = std::min(written.count, read.count);
    copy_rows(written, read, piece, are_cold);
    done += written.count * piece;
  }
}

void clear(Strand to, std::size_t bytes) {
  alignas(64) static constexpr Block zeros{};
  for (std::size_t done = 0; done < bytes; done += block_bytes)
    copy(to.after(done), {const_cast<std::byte*>(zeros.data())}, std::min(block_bytes, bytes - done));
}

void add(Strand to, Strand from, std::size_t bytes, backend::cpu::Reducer sum) {
  alignas(64) std::array<Block, 2> blocks;
  for (std::size_t done = 0; done < bytes; done += block_bytes) {
    const std::size_t length = std::min(block_bytes, bytes - done);
    const auto gathered = [&](Strand strand, Block& block) {
      if (std::byte* const in_place = strand.together(length)) return in_place;
      copy({block.data()}, strand, length);
      return block.data();
    };
    std::byte* const total = gathered(to.after(done), blocks[0]);
    const std::array<const std::byte*, 2> sources{total, gathered(from.after(done), blocks[1])};
    sum({sources.data(), &total, 2, 1, length}, 1);
    if (total == blocks[0].data()) copy(to.after(done), {total}, length);
  }
}

}  // namespace peerloom::execute::cpu
