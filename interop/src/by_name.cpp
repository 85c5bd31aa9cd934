#include "by_name.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "plait/ops.h"
#include "plait/ops/detail/message.h"

namespace plait::detail {
namespace {

using std::int64_t;
using Results = std::vector<Array>;

class Arguments {
 public:
  explicit Arguments(const Invocation& call) : call_(call) {}

  const Array& operator[](std::size_t i) const { return call_.inputs[i]; }
  const std::vector<Array>& inputs() const { return call_.inputs; }
  Engine& engine() const { return call_.engine != nullptr ? *call_.engine : default_engine(); }

  template <class T>
  std::vector<T> list(std::string_view name) const {
    std::vector<T> values;
    for (const auto& [key, value] : call_.attributes) {
      if (key != name) continue;
      // Past 2^53, a double may already be another integer than the caller meant.
      const double limit = std::min(0x1p53, static_cast<double>(std::numeric_limits<T>::max()));
      if (std::integral<T> && !(value == std::trunc(value) && std::abs(value) <= limit)) {
        fail<ValueError>(call_.name, name, " is ", value, ", not a whole number up to ", limit);
      }
      values.push_back(static_cast<T>(value));
    }
    return values;
  }

  template <class T>
  std::optional<T> find(std::string_view name) const {
    const std::vector<T> values = list<T>(name);
    if (values.size() > 1) fail<ValueError>(call_.name, name, " is given more than once");
    return values.empty() ? std::nullopt : std::optional(values[0]);
  }

  template <class T>
  T get(std::string_view name) const {
    const std::optional<T> value = find<T>(name);
    if (!value) fail<ValueError>(call_.name, "the attribute ", name, " is required");
    return *value;
  }

  template <class T>
  T get(std::string_view name, T usual) const {
    return find<T>(name).value_or(usual);
  }

  bool flag(std::string_view name, bool usual = false) const {
    return get(name, usual ? 1 : 0) != 0;
  }
  Shape shape() const { return list<int64_t>("shape"); }
  Axes axes() const { return list<int>("axis").empty() ? Axes() : Axes(list<int>("axis")); }
  DType dtype(DType usual) const {
    return checked_dtype(get("dtype", static_cast<int>(usual)), call_.name);
  }
  BoxFormat format(std::string_view name) const {
    const int code = get<int>(name, PLAIT_BOX_CORNER);
    if (code != PLAIT_BOX_CORNER && code != PLAIT_BOX_CENTER) {
      fail<ValueError>(call_.name, name, " must be PLAIT_BOX_CORNER or PLAIT_BOX_CENTER");
    }
    return static_cast<BoxFormat>(code);
  }
  Rng rng() const {
    const auto seed = get<int64_t>("seed");
    if (seed < 0) fail<ValueError>(call_.name, "the seed must not be negative, but is ", seed);
    return Rng(static_cast<std::uint64_t>(seed), engine());
  }
  // A value for an array of the attribute `dtype`, which an integer one must get exactly.
  double element(std::string_view name, std::optional<double> usual = {}) const {
    const double value = usual ? get(name, *usual) : get<double>(name);
    if (info(dtype(DType::float64)).kind < Kind::real && std::abs(value) > 0x1p53) {
      fail<ValueError>(call_.name, name, " is ", value, ", but an integer may be up to 2^53");
    }
    return value;
  }

 private:
  const Invocation& call_;
};

using In = const Arguments&;

constexpr std::size_t any_count = SIZE_MAX;

struct Operator {
  std::string_view name;
  std::size_t inputs;
  std::size_t outputs;
  std::string_view attributes;
  Results (*run)(In);
};

Results run_box_nms(In in) {
  const NmsOptions usual;
  return {box_nms(in[0], {.overlap_thresh = in.get("overlap_thresh", usual.overlap_thresh),
                          .valid_thresh = in.get("valid_thresh", usual.valid_thresh),
                          .topk = in.get("topk", usual.topk),
                          .coord_start = in.get("coord_start", usual.coord_start),
                          .score_index = in.get("score_index", usual.score_index),
                          .id_index = in.get("id_index", usual.id_index),
                          .background_id = in.get("background_id", usual.background_id),
                          .force_suppress = in.flag("force_suppress"),
                          .in_format = in.format("in_format"),
                          .out_format = in.format("out_format")})};
}

Results run_matching(In in) {
  const Matching matching = bipartite_matching(
      in[0], {in.get<double>("threshold"), in.flag("ascending"), in.get<int64_t>("topk", -1)});
  return {matching.rows, matching.cols};
}

Results run_topk(In in) {
  const TopK best =
      topk(in[0], in.get<int64_t>("k"), {in.get("axis", -1), in.flag("largest", true)});
  return {best.values, best.indices};
}

Results run_assign(In in) {
  assign(in[0], in[1]);
  return {};
}

// Those that are in neither table of ops/table.h.
// clang-format off
constexpr Operator operators[] = {
    {"full", 0, 1, "shape value dtype", [](In in) -> Results {
       return {full(in.shape(), in.element("value"), in.dtype(DType::float64), in.engine())}; }},
    {"arange", 0, 1, "start stop step dtype", [](In in) -> Results {
       return {arange(in.element("start", 0), in.element("stop"), in.element("step", 1),
                      in.dtype(DType::float64), in.engine())}; }},
    {"linspace", 0, 1, "start stop num endpoint dtype", [](In in) -> Results {
       return {linspace(in.get<double>("start"), in.get<double>("stop"), in.get<int64_t>("num"),
                        {in.flag("endpoint", true), in.dtype(DType::float64)}, in.engine())}; }},
    {"eye", 0, 1, "rows cols k dtype", [](In in) -> Results {
       return {eye(in.get<int64_t>("rows"), {in.find<int64_t>("cols"), in.get<int64_t>("k", 0),
                                             in.dtype(DType::float64)}, in.engine())}; }},
    {"uniform", 0, 1, "seed shape low high dtype", [](In in) -> Results {
       return {in.rng().uniform(in.shape(), {in.get("low", 0.0), in.get("high", 1.0),
                                             in.dtype(DType::float32)})}; }},
    {"normal", 0, 1, "seed shape mean stddev dtype", [](In in) -> Results {
       return {in.rng().normal(in.shape(), {in.get("mean", 0.0), in.get("stddev", 1.0),
                                            in.dtype(DType::float32)})}; }},
    {"integers", 0, 1, "seed shape low high dtype", [](In in) -> Results {
       return {in.rng().integers(in.shape(), in.get<int64_t>("low"), in.get<int64_t>("high"),
                                 in.dtype(DType::int64))}; }},
    {"copy", 1, 1, "", [](In in) -> Results { return {copy(in[0])}; }},
    {"astype", 1, 1, "dtype", [](In in) -> Results {
       return {astype(in[0], checked_dtype(in.get<int>("dtype"), "astype"))}; }},
    {"assign", 2, 0, "", run_assign},
    {"slice", 1, 1, "start stop step axis", [](In in) -> Results {
       return {slice(in[0], {in.find<int64_t>("start"), in.find<int64_t>("stop"),
                             in.get<int64_t>("step", 1)}, in.get("axis", 0))}; }},
    {"reshape", 1, 1, "shape", [](In in) -> Results { return {reshape(in[0], in.shape())}; }},
    {"broadcast_to", 1, 1, "shape", [](In in) -> Results {
       return {broadcast_to(in[0], in.shape())}; }},
    {"swapaxes", 1, 1, "axis1 axis2", [](In in) -> Results {
       return {swapaxes(in[0], in.get<int>("axis1"), in.get<int>("axis2"))}; }},
    {"permute_dims", 1, 1, "axes", [](In in) -> Results {
       return {permute_dims(in[0], in.list<int>("axes"))}; }},
    {"transpose", 1, 1, "", [](In in) -> Results { return {transpose(in[0])}; }},
    {"expand_dims", 1, 1, "axis", [](In in) -> Results {
       return {expand_dims(in[0], in.get("axis", 0))}; }},
    {"squeeze", 1, 1, "axis", [](In in) -> Results { return {squeeze(in[0], in.axes())}; }},
    {"flip", 1, 1, "axis", [](In in) -> Results { return {flip(in[0], in.axes())}; }},
    {"take", 2, 1, "axis", [](In in) -> Results {
       return {take(in[0], in[1], in.find<int>("axis"))}; }},
    {"concat", any_count, 1, "axis", [](In in) -> Results {
       return {concat(in.inputs(), in.get("axis", 0))}; }},
    {"stack", any_count, 1, "axis", [](In in) -> Results {
       return {stack(in.inputs(), in.get("axis", 0))}; }},
    {"matmul", 2, 1, "", [](In in) -> Results { return {matmul(in[0], in[1])}; }},
    {"cumulative_sum", 1, 1, "axis include_initial", [](In in) -> Results {
       return {cumulative_sum(in[0], in.find<int>("axis"), {in.flag("include_initial")})}; }},
    {"sort", 1, 1, "axis descending", [](In in) -> Results {
       return {sort(in[0], {in.get("axis", -1), in.flag("descending")})}; }},
    {"argsort", 1, 1, "axis descending", [](In in) -> Results {
       return {argsort(in[0], {in.get("axis", -1), in.flag("descending")})}; }},
    {"topk", 1, 2, "k axis largest", run_topk},
    {"bipartite_matching", 1, 2, "threshold ascending topk", run_matching},
    {"box_iou", 2, 1, "format", [](In in) -> Results {
       return {box_iou(in[0], in[1], in.format("format"))}; }},
    {"box_nms", 1, 1, "overlap_thresh valid_thresh topk coord_start score_index id_index "
                      "background_id force_suppress in_format out_format", run_box_nms},
};
// clang-format on

void require_form(const Invocation& call, std::size_t inputs, std::size_t outputs,
                  std::string_view attributes) {
  if (inputs != any_count && call.inputs.size() != inputs) {
    fail<ValueError>(call.name, "expected ", inputs, " inputs, not ", call.inputs.size());
  }
  if (call.output_count != outputs) {
    fail<ValueError>(call.name, "expected ", outputs, " outputs, not ", call.output_count);
  }
  const auto spaced = [](std::string_view words) {
    return std::string(1, ' ').append(words) + ' ';
  };
  for (const plait_attribute& attribute : call.attributes) {
    const std::string_view name = attribute.name != nullptr ? attribute.name : "";
    if (name.empty() || name.find(' ') != std::string_view::npos ||
        spaced(attributes).find(spaced(name)) == std::string::npos) {
      fail<ValueError>(call.name, "there is no attribute '", name, "'; it takes ",
                       attributes.empty() ? "none" : attributes);
    }
  }
}

Results run_elementwise(Elementwise id, const Invocation& call) {
  const std::ptrdiff_t arity = elementwise_table.at(static_cast<std::size_t>(id)).arity;
  const bool in_place = call.output_count == 0;
  require_form(call, static_cast<std::size_t>(arity) + (in_place ? 1 : 0), in_place ? 0 : 1, "");
  const std::vector<ArrayOrScalar> inputs(call.inputs.begin(), call.inputs.begin() + arity);
  if (!in_place) return {map(id, inputs)};
  map(id, inputs, call.inputs.back());
  return {};
}

}  // namespace

Results invoke(const Invocation& call) {
  const Arguments in(call);
  if (const auto id = find_elementwise(call.name)) return run_elementwise(*id, call);
  if (const auto id = find_reduction(call.name)) {
    require_form(call, 1, 1, "axis keepdims");
    return {reduce(*id, in[0], in.axes(), {in.flag("keepdims")})};
  }
  const Operator* found = std::ranges::find(operators, call.name, &Operator::name);
  if (found == std::end(operators)) {
    fail<ValueError>("plait_invoke", "there is no operator '", call.name, "'");
  }
  require_form(call, found->inputs, found->outputs, found->attributes);
  return found->run(in);
}

DType checked_dtype(int code, std::string_view caller) {
  static_assert(PLAIT_COMPLEX128 + 1 == dtype_table.size());
  if (code < 0 || code > PLAIT_COMPLEX128) fail<TypeError>(caller, code, " is not a plait_dtype");
  return static_cast<DType>(code);
}

}  // namespace plait::detail
