#include "plait/engine/trace.h"

#include <sstream>

#include "trace/trace_file.h"

namespace plait {
namespace {

std::string as_text(const auto& write, const detail::Timeline& timeline) {
  std::ostringstream out;
  out.exceptions(std::ios::badbit);
  write(timeline, out);
  return std::move(out).str();
}

}  // namespace

std::string Trace::json() const { return as_text(detail::write_json, *timeline_); }

std::string Trace::dot() const { return as_text(detail::write_dot, *timeline_); }

std::string Trace::summary() const { return as_text(detail::write_summary, *timeline_); }

void Trace::save(const std::filesystem::path& file) const {
  detail::save_timeline(*timeline_, file);
}

}  // namespace plait
