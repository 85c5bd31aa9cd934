// Saving traces.

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

namespace fs = std::filesystem;

class TraceFile : public ::testing::Test {
 protected:
  TraceFile() { fs::create_directory(folder); }
  ~TraceFile() override { fs::remove_all(folder); }

  static Trace trace_of(int operations) {
    Engine engine;
    engine.start_trace();
    for (int i = 0; i < operations; ++i) engine.push({}, [] {}, {.name = "step"});
    engine.wait_all();
    return engine.stop_trace();
  }
  static std::string text_of(const fs::path& file) {
    std::stringstream text;
    text << std::ifstream(file).rdbuf();
    return text.str();
  }

  const fs::path folder = ::testing::TempDir() + "plait-traces-" + std::to_string(getpid());
};

TEST_F(TraceFile, HasTheFormThatItsExtensionNamesInAnyCase) {
  const Trace trace = trace_of(1000);
  for (const char* name : {"t.dot", "t.DOT", "t.gv", "t.TXT", "t.json", "t"})
    trace.save(folder / name);
  for (const char* name : {"t.dot", "t.DOT", "t.gv"})
    EXPECT_EQ(text_of(folder / name), trace.dot());
  EXPECT_EQ(text_of(folder / "t.TXT"), trace.summary());
  for (const char* name : {"t.json", "t"}) EXPECT_EQ(text_of(folder / name), trace.json());
}

TEST_F(TraceFile, KeepsItsOldContentsIfASaveFails) {
  const Trace trace = trace_of(1000);
  std::ofstream(folder / "t.json") << "old";
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{4096, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = thrown_by([&] { trace.save(folder / "t.json"); });
  setrlimit(RLIMIT_FSIZE, &before);
  (void)std::signal(SIGXFSZ, handler);
  EXPECT_THAT(error, AllOf(HasSubstr("t.json"), HasSubstr("too large")));
  EXPECT_EQ(text_of(folder / "t.json"), "old");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(folder)), 1);
}

TEST_F(TraceFile, MayBeAPipe) {
  const Trace trace = trace_of(3);
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  auto read = std::async(std::launch::async, text_of, folder / "pipe");
  trace.save(folder / "pipe");
  EXPECT_EQ(read.get(), trace.json());
}

TEST_F(TraceFile, IsWrittenWhenTheEngineEnds) {
  {
    const Setting setting("PLAIT_TRACE", folder / "t.txt");
    Engine engine;
    engine.push({}, [] {}, {.name = "from the environment"});
  }
  EXPECT_THAT(text_of(folder / "t.txt"), HasSubstr("\"from the environment\""));
}

TEST_F(TraceFile, OfAnMpiRankIsItsOwn) {
  {
    const Setting setting("PLAIT_TRACE", folder / "t.txt");
    const Setting rank("PMI_RANK", "3");
    Engine engine;
    engine.push({}, [] {}, {.name = "of the rank"});
  }
  EXPECT_THAT(text_of(folder / "t.rank3.txt"), HasSubstr("\"of the rank\""));
}

TEST_F(TraceFile, ThatAnotherProcessHasWrittenMeanwhileIsKept) {
  {
    const Setting setting("PLAIT_TRACE", folder / "t.txt");
    Engine engine;
    engine.push({}, [] {}, {.name = "ours"});
    std::ofstream(folder / "t.txt") << "theirs";
  }
  EXPECT_EQ(text_of(folder / "t.txt"), "theirs");
  EXPECT_THAT(text_of(folder / ("t.pid" + std::to_string(getpid()) + ".txt")), HasSubstr("ours"));
}

}  // namespace
}  // namespace plait::testing
