#include "ops/gemm/stand_in.hpp"

#include <cstring>

#include "base/arithmetic.hpp"

namespace peerloom::ops::gemm {

StandIn::StandIn(backend::Device& device, const Matrix& original, Shape shape, DataType type)
    : device_(device), original_(original), shape_(shape), type_(type) {
  // What is repeated is copied once.
  if (original.batch == 0) shape_.batches = 1;
  if (original.row == 0) shape_.rows = 1;
  if (original.column == 0) shape_.columns = 1;
  const bool deep = is_deep(original);
  const std::int64_t length = deep ? shape_.columns : shape_.rows;
  const bool repeats = (deep ? original.column : original.row) == 0;
  const auto pitch = repeats ? 1 : static_cast<std::int64_t>(round_up(length, 8));
  const std::int64_t elements = pitch * (deep ? shape_.rows : shape_.columns);
  packed_.resize(shape_.batches * elements * size_of(type));
  memory_ = device.allocate_for_threads(packed_.size());
  copy_ = {reinterpret_cast<char*>(memory_->bytes().data()), original.batch != 0 ? elements : 0,
           original.row == 0 ? 0
           : deep            ? pitch
                             : 1,
           original.column == 0 ? 0
           : deep               ? 1
                                : pitch};
}

Matrix StandIn::packed() { return {packed_.data(), copy_.batch, copy_.row, copy_.column}; }

void StandIn::copy_elements(const Matrix& to, const Matrix& from) const {
  const bool deep = is_deep(original_);
  const Matrix target = deep ? to : transposed(to);
  const Matrix source = deep ? from : transposed(from);
  const std::int64_t length = deep ? shape_.columns : shape_.rows;
  const std::int64_t run = target.column == 1 && source.column == 1 ? length : 1;
  for (std::int64_t batch = 0; batch < shape_.batches; ++batch) {
    for (std::int64_t line = 0; line < (deep ? shape_.rows : shape_.columns); ++line) {
      for (std::int64_t at = 0; at < length; at += run) {
        std::memcpy(element_of(target, type_, batch, line, at), element_of(source, type_, batch, line, at),
                    run * size_of(type_));
      }
    }
  }
}

void StandIn::upload(Stream stream) {
  copy_elements(packed(), original_);
  device_.copy(copy_.data, packed_.data(), packed_.size(), stream);
}

void StandIn::download(Stream stream) {
  device_.copy(packed_.data(), copy_.data, packed_.size(), stream);
  device_.synchronize(stream);
  copy_elements(original_, packed());
}

}  // namespace peerloom::ops::gemm
