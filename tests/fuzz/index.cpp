// Reads and assigns through index expressions, on an array and then on the views that they give.
// Results, errors and the whole array afterwards must match the reference's.

#include <complex>
#include <utility>

#include "harness.h"
#include "plait/ops/creation.h"
#include "plait/storage/budget.h"
#include "reference_indexing.h"

namespace plait::fuzzing {
namespace {

// One of each size. They all hold 0 to 250, and complex128 holds them.
constexpr DType element_types[] = {DType::uint8, DType::int16, DType::float32, DType::float64,
                                   DType::complex128};

// In row-major or column-major order.
Array make_array(Input& input, const Dense& dense, DType dtype) {
  const Array plain = astype(array(dense.values, dense.shape, engine()), dtype);
  return input.one_in(4) ? transpose(copy(transpose(plain))) : plain;
}

Dense dense_of(const Array& array) {
  Dense dense = {shape_of(array), {}};
  for (const std::complex<double> value : array.to_vector<std::complex<double>>()) {
    dense.values.push_back(static_cast<std::int64_t>(value.real() + 1000 * value.imag()));
  }
  return dense;
}

Dense numbered(const Ints& shape, std::int64_t first, std::int64_t period = most) {
  Dense dense = {shape, Ints(static_cast<std::size_t>(product(shape)))};
  for (std::int64_t& value : dense.values) value = first++ % period;
  return dense;
}

// Of at most 256 elements. An empty one may have vast extents.
Ints make_shape(Input& input, std::int64_t most_axes) {
  Ints shape(input.between(0, most_axes));
  for (std::int64_t& extent : shape) extent = input.one_in(16) ? 0 : input.between(1, 4);
  if (product(shape) != 0 || shape.size() < 2) return shape;
  Ints vast = shape;
  vast.at(input.between(0, std::ssize(shape) - 1)) = input.mostly(1, 4);
  return is_possible(vast, 16) && product(vast) == 0 ? vast : shape;
}

// An expression, for the reference and for Plait.
struct Expression {
  Expression(Input& input, const Ints& shape) {
    std::size_t axis = 0;  // A guess, so that masks and indices mostly fit.
    for (auto left = input.one_in(32) ? input.between(0, 40) : input.between(0, 4); left-- > 0;) {
      const Ints rest(shape.begin() + std::min(axis, shape.size()), shape.end());
      const std::int64_t length = rest.empty() ? 1 : rest[0];
      switch (left > 4 ? 0 : input.between(0, 5)) {
        case 0:
          add(newaxis);
          continue;
        case 1:
          add(ellipsis);
          axis = shape.size() - std::min<std::size_t>(left, shape.size());
          continue;
        case 2:
          add(input.mostly(-length, std::max<std::int64_t>(length - 1, 0)));
          break;
        case 3:
          add(make_slice(input));
          break;
        case 4:
          add_indices(input, length);
          break;
        default:
          axis += add_mask(input, rest);
          continue;
      }
      ++axis;
    }
  }

  static Slice make_slice(Input& input) {
    const auto bound = [&] {
      return input.one_in(2) ? std::optional(input.mostly(-5, 5)) : std::nullopt;
    };
    return {bound(), bound(), input.one_in(2) ? input.mostly(-3, 3) : 1};
  }

  void add(const auto& term) {
    terms.emplace_back(term);
    indices.emplace_back(term);
  }

  void add_indices(Input& input, std::int64_t length) {
    const DType dtype = input.PickValueInArray({DType::int64, DType::int8, DType::uint64});
    const std::int64_t lowest = dtype == DType::uint64 && !input.one_in(4) ? 0 : -length;
    Dense dense = numbered(make_shape(input, 2), 0);
    for (std::int64_t& value : dense.values) {
      value = input.mostly(lowest, std::max<std::int64_t>(length - 1, 0));
      if (dtype == DType::int8) value %= 128;
    }
    Array array = make_array(input, dense, dtype);
    for (std::int64_t& value : dense.values) {
      if (dtype == DType::uint64 && value < 0) value = most;  // As far out of range.
    }
    if (input.one_in(32) && !dense.values.empty()) {  // Far more offsets than memory may hold.
      dense.shape.insert(dense.shape.begin(), std::int64_t{1} << input.between(22, 52));
      array = broadcast_to(array, dense.shape);
      vast = true;
    }
    terms.emplace_back(std::move(dense));
    indices.emplace_back(array);
  }

  std::size_t add_mask(Input& input, Ints shape) {
    shape.resize(input.between(0, std::ssize(shape)));
    if (input.one_in(16) || product(shape) > most_elements) shape = make_shape(input, 2);
    Mask mask = {numbered(shape, 0)};
    const auto bits = input.ConsumeIntegral<std::uint16_t>();
    for (std::int64_t& value : mask.values) value = bits >> value % 13 & 1;
    indices.emplace_back(make_array(input, mask, DType::bool_));
    terms.emplace_back(std::move(mask));
    return shape.size();
  }

  std::vector<Term> terms;
  std::vector<Index> indices;
  bool vast = false;
};

// An array, what it should hold, and a view of it.
class Subject {
 public:
  explicit Subject(Input& input)
      : input_(input),
        places_(numbered(make_shape(input, 4), 0)),
        contents_(numbered(places_.shape, 0, 251)),
        base_(make_array(input, contents_, input.PickValueInArray(element_types))),
        view_(base_) {}

  void step() {
    const Expression expression(input_, places_.shape);
    const Reference reference(places_, expression.terms);
    const bool possible = is_possible(reference.shape, item_size(base_.dtype()));
    if (possible && !expression.vast && product(reference.shape) > most_elements) return;
    bad_value_ = reference.bad_step || !possible;
    try {
      input_.one_in(2) ? write(expression, reference) : read(expression, reference);
    } catch (const IndexError&) {
      require(reference.bad_index, "only a bad index throws IndexError");
    } catch (const ValueError&) {
      // Where there are too many terms, the reference has not looked at them.
      require(bad_value_ || reference.bad_index || !is_possible(reference.joint(), 8),
              "only a bad step or shape throws ValueError");
    } catch (const MemoryError&) {
      require(expression.vast, "only vast indices are too large");
    } catch (const OpError& error) {
      require(reference.bad_element &&
                  std::string(error.what()).find("out of range") != std::string::npos,
              "only an element out of range fails the result");
      engine().clear_failure(base_);
    }
    require(dense_of(base_).values == contents_.values, "the array holds what was assigned");
    engine().wait_all();  // A call fails once, or not at all.
  }

 private:
  // Waits for the result of a call that returned.
  void require_success(const Array& result, const Expression& expression,
                       const Reference& reference) const {
    require(!reference.bad_index && !bad_value_, "a bad expression is refused at the call");
    require(!expression.vast, "indices past the memory limit are refused at the call");
    engine().wait(result);
    require(!reference.bad_element, "an element out of range fails the result");
  }

  [[nodiscard]] Dense contents_at(Dense places) const {
    for (std::int64_t& value : places.values) value = contents_.values.at(value);
    return places;
  }

  void read(const Expression& expression, const Reference& reference) {
    const Array result = index(view_, expression.indices);
    require_success(result, expression, reference);
    const Dense places = reference.elements();
    const Dense found = dense_of(result);
    require(found.shape == places.shape && found.values == contents_at(places).values &&
                result.dtype() == base_.dtype(),
            "the result is the reference's");
    const bool shares = static_cast<const Var&>(result) == static_cast<const Var&>(base_);
    require(shares != reference.copies, "the result is a view unless an index is an array");
    if (shares) {
      view_ = result;
      places_ = places;
    }
  }

  // A source that mostly broadcasts to `shape`. It may be the view itself, back to front.
  std::pair<Array, Dense> make_source(Ints shape) {
    if (input_.one_in(4)) {
      Dense reversed = contents_at(places_);
      std::ranges::reverse(reversed.values);
      return {flip(view_), reversed};
    }
    shape.erase(shape.begin(), shape.begin() + input_.between(0, std::ssize(shape)));
    for (std::int64_t& extent : shape) extent = input_.one_in(4) ? 1 : extent;
    if (input_.one_in(8)) shape.insert(shape.begin(), 1);
    if (input_.one_in(16) || !is_possible(shape, 16) || product(shape) > most_elements) {
      shape = make_shape(input_, 2);
    }
    const Dense dense = numbered(shape, input_.between(0, 250), 251);
    return {make_array(input_, dense, input_.one_in(4) ? DType::int64 : base_.dtype()), dense};
  }

  void write(const Expression& expression, const Reference& reference) {
    auto [array, source] = make_source(reference.shape);
    while (source.shape.size() > reference.shape.size() && source.shape[0] == 1) {
      source.shape.erase(source.shape.begin());
    }
    bad_value_ = bad_value_ || broadcast(source.shape, reference.shape) != reference.shape;
    if (source.shape.empty() && input_.one_in(2)) {
      assign(view_, expression.indices, source.values[0]);
    } else {
      assign(view_, expression.indices, array);
    }
    require_success(base_, expression, reference);
    const Dense places = reference.elements();
    const Dense& values = source;
    for_each_element(places.shape,
                     [&](const Ints& at) { contents_.values.at(places.at(at)) = values.at(at); });
  }

  Input& input_;
  Dense places_;  // Where in `contents_` each element of the view is.
  Dense contents_;
  Array base_;
  Array view_;
  bool bad_value_ = false;  // In this step.
};

}  // namespace

void fuzz_index(Input& input) {
  Subject subject(input);
  for (int steps = 0; steps < 3 && input.remaining_bytes() != 0; ++steps) subject.step();
}

}  // namespace plait::fuzzing
