// What nvcc has made of kernels.cu, as bytes in the library.

#ifdef PLAIT_KERNEL_IMAGE
asm(".pushsection .rodata\n.balign 64\nplait_kernel_image:\n.incbin \"" PLAIT_KERNEL_IMAGE
    "\"\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const unsigned char plait_kernel_image[];
#else
constexpr const void* plait_kernel_image = nullptr;
#endif

namespace plait::detail::cuda {

const void* kernel_image() noexcept { return plait_kernel_image; }

}  // namespace plait::detail::cuda
