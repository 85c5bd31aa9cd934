// Loads a plug-in that holds Plait from a thread that ends, and then closes it.

#include <dlfcn.h>

#include <thread>

int main() {
  void* plugin = nullptr;
  int count = 0;
  std::thread([&] {
    plugin = dlopen(PLUGIN, RTLD_NOW);
    if (plugin != nullptr) count = reinterpret_cast<int (*)()>(dlsym(plugin, "run_plugin"))();
  }).join();
  if (count != 100 || dlclose(plugin) != 0) return 1;
  // oneTBB's workers may still come back to its code.
  return dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD) == nullptr ? 2 : 0;
}
