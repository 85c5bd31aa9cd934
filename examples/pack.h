#pragma once

// The stages of a pipeline that hashes and compresses files. They know no scheduler.

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <utility>
#include <vector>

namespace pack {

using Paths = std::vector<std::filesystem::path>;

/// The files under a folder, in the order of their names.
inline Paths files_in(const std::filesystem::path& folder) {
  Paths found;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

struct Block {
  std::vector<Bytef> bytes;
  uLong hash = 0;
};

inline Block read(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const std::streamsize size = file.tellg();
  Block block{std::vector<Bytef>(std::max<std::streamsize>(size, 0))};
  if (!file.seekg(0).read(reinterpret_cast<char*>(block.bytes.data()), size))
    throw std::runtime_error("cannot read " + path.string());
  return block;
}

inline void hash(Block& block) { block.hash = crc32_z(0, block.bytes.data(), block.bytes.size()); }

inline void hash_and_compress(Block& block) {
  hash(block);
  uLong size = compressBound(block.bytes.size());
  std::vector<Bytef> packed(size);
  if (compress2(packed.data(), &size, block.bytes.data(), block.bytes.size(), Z_BEST_SPEED) != Z_OK)
    throw std::runtime_error("cannot compress a file");
  packed.resize(size);
  block.bytes = std::move(packed);
}

/// Stands for the output file. Its digest depends on the order of the blocks.
struct Archive {
  void append(const Block& block) {
    digest = (digest * 31) + block.hash;
    bytes += block.bytes.size();
    ++files;
  }
  bool operator==(const Archive&) const = default;

  uLong digest = 0;
  std::size_t bytes = 0;
  std::size_t files = 0;
};

}  // namespace pack
